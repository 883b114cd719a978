//! The ways to reach the server.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use overply_testkit::{Need, require};

use super::{Builder, can_serve};
use crate::sandbox::Sandbox;

#[test]
fn the_socket_is_its_owners_and_tcp_needs_a_clients_certificate() {
    if !can_serve() || !require(&[Need::Program("openssl")]) {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(
        "cd ..; new() { name=$1; shift; openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
           -subj /CN=$name -keyout $name.key -out $name.crt \"$@\"; }
         leaf='-addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1'
         new ca; new server -CA ca.crt -CAkey ca.key $leaf; new known -CA ca.crt -CAkey ca.key $leaf; new unknown $leaf",
    );
    let address = format!("tcp://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    sandbox.run(&["serve", "--addr", &address]).fails_with(&["mutual TLS"]);
    let tls =
        ["--addr", &address, "--tlscacert=../ca.crt", "--tlscert=../server.crt", "--tlskey=../server.key"];
    let Builder { sandbox, server: _server } = &Builder::start_with(sandbox, &tls);
    assert_eq!(sandbox.path("socket").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let files = [("cacert", "ca.crt"), ("cert", "known.crt"), ("key", "known.key")];
    let files = files.map(|(option, name)| format!("{option}={}", sandbox.path(name).display())).join(",");
    sandbox
        .buildx(&["create", "--name", "far", "--driver", "remote", "--driver-opt", &files, &address])
        .succeeds();
    sandbox.buildx_build("FROM base\nRUN true\n", &["--builder", "far"]).succeeds();
    // buildx would try again for 20 seconds.
    for certificate in ["", "-cert ../unknown.crt -key ../unknown.key"] {
        let connect =
            format!("openssl s_client -quiet -CAfile ../ca.crt {certificate} -connect {}", &address[6..]);
        let refusal = sandbox.shell(&format!("! timeout 30 {connect} 2>&1"));
        assert!(refusal.contains("alert"), "{refusal}");
    }
}
