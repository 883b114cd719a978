//! The network of steps and containers, with and without root. Each test is its own host, in a new namespace.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use overply_testkit::{Need, require};

use super::account::{Account, Host, USUAL};

const HOST: &str = "192.0.2.2";

/// Gives the account an empty network.
fn alone(account: Option<Account>) -> Option<Account> {
    let account = account.filter(|_| require(&["pasta", "ip"].map(Need::Program)))?;
    overply_sys::process::unshare_container_namespaces(true).unwrap();
    account.sandbox.shell("ip link set lo up");
    Some(account.with_base())
}

fn connected(account: Option<Account>) -> Option<Account> {
    let account = alone(account)?;
    account.sandbox.shell(&format!(
        "ip link add out type veth peer name far; ip address add {HOST}/24 dev out
         ip link set out up; ip link set far up; ip route add default via 192.0.2.1"
    ));
    Some(account)
}

fn both(test: fn(Account)) {
    for account in [Account::root, || Account::ordinary(USUAL)] {
        thread::spawn(move || connected(account()).map(test)).join().unwrap();
    }
}

/// A web server with one page.
fn serve(address: &str, page: &'static str) {
    let listener = TcpListener::bind(address).unwrap();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            client.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{page}\n").as_bytes()).unwrap();
        }
    });
}

#[test]
fn the_way_out_leads_past_the_hosts_loopback() {
    both(|account| {
        serve("127.0.0.1:80", "private");
        serve(&format!("{HOST}:81"), "public");
        let run = |flags: &str, script: &str| {
            account.output(&format!("overply run --rm {flags} base sh -c '{script}'"))
        };
        let ask = |host: &str, port| format!("timeout 3 wget -qO- {host}:{port} || echo no");
        assert_eq!(
            run("", &[ask(HOST, 81), ask("127.0.0.1", 80), ask("10.0.2.2", 80)].join(";")),
            "public\nno\nno"
        );
        assert_eq!(run("--network host", &ask("127.0.0.1", 80)), "private");

        let dockerfile = format!(
            "FROM base\nRUN ({}; {}) >/said\nRUN --network=host ({}) >>/said\n",
            ask("outer", 81),
            ask("127.0.0.1", 80),
            ask("outer", 80)
        );
        account.build(&dockerfile, "--add-host outer:host-gateway").succeeds();
        assert_eq!(account.output("overply run --rm app cat /said"), "public\nno\nprivate");
        account.build("FROM base\nRUN wget -qO- 127.0.0.1 | grep private\n", "--network host").succeeds();
        assert!(account.output("overply doctor").contains("network     pasta"));
    });
}

#[test]
fn nothing_listens_on_the_host_and_pasta_ends_with_a_killed_run() {
    both(|account| {
        serve(&format!("{HOST}:81"), "public");
        let script = format!("httpd -p 8090; wget -qO /dev/null {HOST}:81; sleep 1.5; echo; sleep 300");
        let script = format!("exec overply run --rm base sh -c '{script}'");
        let mut run = account.command(&script).stdout(Stdio::piped()).spawn().unwrap();
        // pasta looks for ports to forward once a second, unless it is told not to.
        std::io::Read::read_exact(run.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        assert!(TcpStream::connect((HOST, 8090)).is_err() && TcpStream::connect("127.0.0.1:8090").is_err());
        let ours = std::fs::read_link("/proc/thread-self/ns/net").unwrap();
        let pastas = || {
            let processes = std::fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
            let here =
                processes.filter(|path| std::fs::read_link(path.join("ns/net")).is_ok_and(|net| net == ours));
            here.filter(|path| std::fs::read(path.join("comm")).is_ok_and(|name| name.starts_with(b"pas")))
                .count()
        };
        assert_eq!(pastas(), 1);
        run.kill().and_then(|()| run.wait()).unwrap();
        assert!((0..600).any(|_| pastas() == 0 || {
            thread::sleep(Duration::from_millis(50));
            false
        }));
    });
}

#[test]
fn the_network_is_there_from_the_start_and_pasta_from_the_first_packet() {
    both(|account| {
        account.sandbox.shell(
            "ip address add 2001:db8::2/64 dev out nodad; ip route add default via 2001:db8::1
             cd ../host; printf '#!/bin/sh\\necho >>%s/starts; exec %s \"$@\"' $PWD $(command -v pasta) >pasta
             touch starts; chmod 777 pasta starts",
        );
        let starts = || account.sandbox.shell("cat ../host/starts").len();
        let seen =
            account.output("overply run --rm base sh -c 'ip address; ip route; ip -6 route; sleep 1.2'");
        for part in ["LOWER_UP", "10.0.2.100/24", "fd00:2::100/64", "via 10.0.2.2", "via fe80::2"] {
            assert!(seen.contains(part), "{seen}");
        }
        assert_eq!(starts(), 0);
        serve("[2001:db8::2]:81", "six");
        assert_eq!(account.output("overply run --rm base wget -qO- 'http://[2001:db8::2]:81'"), "six");

        // The command ends as soon as it has sent its datagram.
        let server = UdpSocket::bind((HOST, 69)).unwrap();
        server.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        account.output(&format!(
            "overply run --rm base sh -c 'tftp -g -r file {HOST} & until grep -q \"^Udp: 0 0 0 [1-9]\" /proc/net/snmp; do :; done'"
        ));
        server.recv(&mut [0; 64]).unwrap();
        assert_eq!(starts(), 2);
    });
}

#[test]
fn a_resolver_on_the_hosts_loopback_answers() {
    both(|account| {
        for address in ["127.0.0.53", "::1"] {
            let server = UdpSocket::bind((address, 53)).unwrap();
            thread::spawn(move || {
                let mut query = [0; 512];
                let (length, client) = server.recv_from(&mut query).unwrap();
                // The question again, with one answer: its name has the address 192.0.2.77.
                let answer = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 9, 0, 4, 192, 0, 2, 77];
                let reply = [&query[..2], &[0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0], &query[12..length], &answer]
                    .concat();
                server.send_to(&reply, client).unwrap();
            });
            account.sandbox.shell(&format!("cd ../host; echo nameserver {address} >resolv.conf; mount --bind resolv.conf /etc/resolv.conf"));
            assert!(account.output("overply run --rm base nslookup -type=a db.test").contains("192.0.2.77"));
        }
    });
}

#[test]
fn a_missing_pasta_is_an_error_only_where_there_is_a_way_out() {
    let without_pasta = "PATH=${PATH%%:*} overply";
    let Some(account) = alone(Account::root()) else { return };
    assert_eq!(account.output(&format!("{without_pasta} run --rm base ls /sys/class/net")), "lo");
    drop(account);
    let Some(account) = connected(Account::root()) else { return };
    account.run(&format!("{without_pasta} run --rm base true")).fails_with(&[
        "pasta",
        "passt",
        "--network host",
    ]);
    assert!(account.output(&format!("{without_pasta} doctor")).contains("fix: install the package passt"));
    account
        .sandbox
        .shell("printf '#!/bin/sh\\necho no luck >&2; exit 3' >../host/pasta; chmod +x ../host/pasta");
    let failed = account.run(&format!("overply run --rm base wget {HOST}")).fails_with(&["pasta", "no luck"]);
    assert_eq!(failed.code, Some(125));
    let detached = format!(
        "overply run -d --name kept base sh -c 'wget {HOST} & sleep 60' >/dev/null
         for _ in $(seq 200); do overply logs kept 2>&1 | grep -o 'no luck' && break; sleep 0.1; done
         overply exec kept echo alive; overply rm -f kept >/dev/null"
    );
    assert_eq!(account.output(&detached), "no luck\nalive");
}

#[test]
fn a_container_without_the_device_shares_its_network() {
    let Some(account) = connected(Account::root()) else { return };
    account.sandbox.shell("mount -t tmpfs none /dev/net");
    let printed = account.output("container=docker overply run --rm base ls /sys/class/net");
    assert!(printed.lines().any(|name| name == "out"), "{printed}");
    assert!(account.output("container=docker overply doctor").contains("network     shared"));
}

/// Removes the account's containers, however a test ends.
struct Cleanup<'a>(&'a Account);

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        self.0.run("overply rm -f $(overply ps -aq)");
    }
}

fn page(address: &str) -> Option<String> {
    let ask = || {
        let mut server = TcpStream::connect(address).ok()?;
        server.write_all(b"GET / HTTP/1.0\r\n\r\n").ok()?;
        BufReader::new(server).lines().map_while(Result::ok).skip_while(|line| !line.is_empty()).nth(1)
    };
    (0..1000).inspect(|attempt| thread::sleep(Duration::from_millis(20.min(*attempt)))).find_map(|_| ask())
}

fn web(account: &Account, name: &str, flags: &str) {
    account.output(&format!("overply run -d --name {name} {flags} base sh -c 'echo {name} >/tmp/index.html; exec httpd -f -h /tmp'"));
}

#[test]
fn published_ports_lead_into_their_containers() {
    both(|account| {
        let _cleanup = Cleanup(&account);
        web(&account, "one", "-p 127.0.0.1:8081:80 -p 8053:53/udp -p 8053:53");
        web(&account, "two", "--expose 80 -P");
        assert_eq!(
            account.output("overply port one"),
            "53/tcp -> 0.0.0.0:8053\n53/udp -> 0.0.0.0:8053\n80/tcp -> 127.0.0.1:8081"
        );
        let chosen = account.output(
            r#"overply inspect -f '{{(index (index .NetworkSettings.Ports "80/tcp") 0).HostPort}}' two"#,
        );
        assert_eq!(account.output("overply port two 80"), format!("0.0.0.0:{chosen}"));
        assert_eq!(
            [page("127.0.0.1:8081").unwrap(), page(&format!("{HOST}:{chosen}")).unwrap()],
            ["one", "two"]
        );
        assert_eq!(account.sandbox.shell("ss -Hltun").lines().count(), 4);
        assert!(TcpStream::connect((HOST, 8081)).is_err());

        // A thread of ours in the container's network stands in for a server there.
        let pid = account.output("overply inspect -f '{{.State.Pid}}' one");
        let listen = move || {
            let network = std::fs::File::open(format!("/proc/{pid}/ns/net")).unwrap();
            rustix::thread::move_into_link_name_space(std::os::fd::AsFd::as_fd(&network), None).unwrap();
            (UdpSocket::bind("0.0.0.0:53").unwrap(), TcpListener::bind("0.0.0.0:53").unwrap())
        };
        let (server, listener) = thread::spawn(listen).join().unwrap();
        // A server must not take a user of the host for one of its own, and may answer a client that has no more to say.
        let mut client = TcpStream::connect("127.0.0.1:8053").unwrap();
        client.write_all(b"ping").and_then(|()| client.shutdown(Shutdown::Write)).unwrap();
        let (mut accepted, peer) = listener.accept().unwrap();
        assert!(!peer.ip().is_loopback());
        assert_eq!(std::io::read_to_string(&accepted).unwrap(), "ping");
        accepted.write_all(b"pong").unwrap();
        drop(accepted);
        assert_eq!(std::io::read_to_string(client).unwrap(), "pong");
        for address in ["127.0.0.1", HOST] {
            let (client, mut buffer) = (UdpSocket::bind("0.0.0.0:0").unwrap(), [0; 4]);
            for socket in [&client, &server] {
                socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
            }
            client.connect((address, 8053)).and_then(|()| client.send(b"ping")).unwrap();
            server.recv_from(&mut buffer).and_then(|(_, from)| server.send_to(b"pong", from)).unwrap();
            client.recv(&mut buffer).unwrap();
            assert_eq!(&buffer, b"pong");
        }

        for (taken, named) in [("8081:80", "8081/tcp"), ("8053:80/udp", "8053/udp")] {
            let refused =
                account.run(&format!("overply run -d -p {taken} base true")).fails_with(&[named, "in use"]);
            assert_eq!(refused.code, Some(125));
        }
        account.output("overply restart -t 0 one; overply clone one three; overply start three");
        assert_eq!(page("127.0.0.1:8081").unwrap(), "one");
        assert_eq!(page(&account.output("overply port three 80")).unwrap(), "one");
        assert_eq!(account.output("overply kill one two three | wc -l; overply ps -aq | wc -l"), "3\n3");
        assert_eq!(account.sandbox.shell("ss -Hltun"), "");
    });
}

#[test]
fn ports_need_pasta_but_no_way_out() {
    let Some(account) = alone(Account::root()) else { return };
    let _cleanup = Cleanup(&account);
    account.run("PATH=${PATH%%:*} overply run -d -p 8081:80 base true").fails_with(&["pasta", "passt"]);
    assert_eq!(account.output("overply ps -aq"), "");
    web(&account, "one", "-p 8081:80");
    assert_eq!(page("127.0.0.1:8081").unwrap(), "one");
}

#[test]
fn an_ordinary_user_runs_a_service() {
    for host in [USUAL, Host { fuse: false, ..USUAL }] {
        let test = move || {
            let Some(account) = alone(Account::ordinary(host)) else { return };
            let _cleanup = Cleanup(&account);
            let script = "overply run -d --init --network host --name one -v /data base sleep 300 >/dev/null
                echo in >file; overply cp file one:/data; overply exec -u app one sh -c 'cat /data/file >/tmp/copy; id -un; sync'
                overply clone one two >/dev/null; overply stop one; overply wait one
                overply cp two:/tmp/copy back; overply start two; overply exec two cat /data/file; cat back";
            assert_eq!(account.output(script), "app\none\n143\ntwo\nin\nin");
        };
        thread::spawn(test).join().unwrap();
    }
}
