//! A real registry (`docker-registry`) on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::command::stdout_of;
use crate::requirement::program;
use crate::server::Server;

#[derive(Clone, Copy, Debug, Default)]
pub struct RegistryOptions<'a> {
    /// Serve HTTPS, with a certificate for `127.0.0.1` and `localhost` from a private CA.
    pub tls: bool,
    /// With `tls`: the server's certificate is its own authority, as `openssl req -x509` makes it.
    pub self_signed: bool,
    /// Demand this user and password (basic authentication).
    pub login: Option<(&'a str, &'a str)>,
}

/// An empty registry on a free port, stopped when dropped.
pub struct Registry {
    // Dropped before the directory that it uses.
    server: Server,
    dir: TempDir,
    address: String,
}

impl Registry {
    /// Plain HTTP, open to all.
    pub fn start() -> Self {
        Self::start_with(RegistryOptions::default())
    }

    pub fn start_with(options: RegistryOptions) -> Self {
        let dir = tempfile::tempdir().expect("create the registry's directory");
        let at = |name: &str| dir.path().join(name);
        let mut config = json!({
            "version": "0.1",
            "log": { "level": "info" },
            "storage": { "filesystem": { "rootdirectory": at("data") }, "delete": { "enabled": true } },
            "http": { "addr": "127.0.0.1:0" },
        });
        if options.tls {
            write_certificates(dir.path(), options.self_signed);
            config["http"]["tls"] = json!({ "certificate": at("server.crt"), "key": at("server.key") });
        }
        if let Some((user, password)) = options.login {
            let line = stdout_of(Command::new(program("htpasswd")).args(["-nbBC4", user, password]));
            fs::write(at("htpasswd"), line).expect("write the registry's passwords");
            config["auth"] = json!({ "htpasswd": { "realm": "test", "path": at("htpasswd") } });
        }
        fs::write(at("config.yml"), format!("{config:#}")).expect("write the registry's configuration");
        let mut command = Command::new(program("docker-registry"));
        command.arg("serve").arg(at("config.yml"));
        let mut server = Server::start(&[], &command, &at("log"));
        let rest = server.wait_for("listening on 127.0.0.1:");
        let port: String = rest.chars().take_while(char::is_ascii_digit).collect();
        Self { server, dir, address: format!("127.0.0.1:{port}") }
    }

    /// `127.0.0.1:PORT`, the first part of an image's name.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The private CA's certificate (PEM), alone in its directory. It exists only with TLS.
    pub fn ca_certificate(&self) -> PathBuf {
        self.dir.path().join("ca/ca.crt")
    }

    /// Everything logged so far, with a line such as `"GET /v2/NAME/blobs/DIGEST HTTP/1.1" 200` per request.
    pub fn log(&self) -> String {
        self.server.log()
    }
}

fn write_certificates(dir: &Path, self_signed: bool) {
    fs::create_dir(dir.join("ca")).expect("create the CA's directory");
    let request = |args: &str| {
        let mut openssl = Command::new(program("openssl"));
        let shared = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        stdout_of(openssl.current_dir(dir).args(shared.split(' ')).args(args.split_whitespace()));
    };
    if self_signed {
        request("-subj /CN=localhost -keyout server.key -out server.crt -addext subjectAltName=IP:127.0.0.1");
        fs::copy(dir.join("server.crt"), dir.join("ca/ca.crt")).expect("copy the certificate");
        return;
    }
    request("-subj /CN=test-ca -keyout ca.key -out ca/ca.crt");
    request(
        "-subj /CN=localhost -keyout server.key -out server.crt -CA ca/ca.crt -CAkey ca.key
         -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1",
    );
}
