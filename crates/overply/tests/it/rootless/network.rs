//! The network of steps and containers, with and without root. Each test is its own host, in a new namespace.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::process::Stdio;
use std::thread;

use overply_testkit::{Need, require};

use super::account::{Account, USUAL};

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
        let script = "exec overply run --rm base sh -c 'httpd -p 8090; sleep 1.5; echo; sleep 300'";
        let mut run = account.command(script).stdout(Stdio::piped()).spawn().unwrap();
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
            thread::sleep(std::time::Duration::from_millis(50));
            false
        }));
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
    account.run("overply run --rm base true").fails_with(&["pasta", "no luck"]);
}

#[test]
fn a_container_without_the_device_shares_its_network() {
    let Some(account) = connected(Account::root()) else { return };
    account.sandbox.shell("mount -t tmpfs none /dev/net");
    let printed = account.output("container=docker overply run --rm base ls /sys/class/net");
    assert!(printed.lines().any(|name| name == "out"), "{printed}");
    assert!(account.output("container=docker overply doctor").contains("network     shared"));
}
