//! Secrets, agents and logins, which serve only the client that has them.

use base64::prelude::{BASE64_STANDARD, Engine};
use overply_testkit::{BaseImage, Need, Registry, RegistryOptions, require};

use super::{Builder, can_serve};
use crate::sandbox::Sandbox;

#[test]
fn a_step_gets_its_own_clients_secrets_and_keys() {
    if !can_serve() || !require(&["ssh-add", "ssh-keygen"].map(Need::Program)) {
        return;
    }
    let mut sandbox = Sandbox::new();
    sandbox.base = || BaseImage::with_programs(&["ssh-add"]);
    let Builder { sandbox, server: _server } = &Builder::start_with(sandbox, &[]);
    sandbox.shell("echo sesame42 > ../token; ssh-keygen -q -t ed25519 -N '' -f ../key");
    let dockerfile = "FROM base\nARG ID=t\nRUN --mount=type=secret,id=$ID,required rev /run/secrets/t\n\
                      USER 9\nRUN --mount=type=ssh,uid=9,required ssh-add -L\n";
    let (secret, ssh) = ("--secret=id=t,src=../token", "--ssh=default=../key");
    let log = sandbox.buildx_build(dockerfile, &[secret, ssh]).succeeds().stderr;
    assert!(
        log.contains("24emases") && log.contains(sandbox.shell("cut -d' ' -f2 ../key.pub").trim()),
        "{log}"
    );
    sandbox.buildx_build(dockerfile, &["--no-cache", ssh]).fails_with(&["secret \"t\""]);
    sandbox.buildx_build(dockerfile, &["--no-cache", secret]).fails_with(&["SSH agent \"default\""]);
    sandbox.shell("! grep -rqs sesame42 ../store");
}

#[test]
fn neither_the_servers_login_nor_an_earlier_clients_serves_a_build() {
    if !can_serve() || !require(&[Need::Registry]) {
        return;
    }
    let registry =
        Registry::start_with(RegistryOptions { login: Some(("user", "word")), ..Default::default() });
    let auths = serde_json::json!({ "auths": { registry.address(): { "auth": BASE64_STANDARD.encode("user:word") } } });
    let sandbox = Sandbox::new().with_env("DOCKER_AUTH_CONFIG", &auths.to_string());
    let Builder { sandbox, server: _server } = &Builder::start_with(sandbox, &[]);
    let name = format!("{}/private", registry.address());
    let push = || sandbox.buildx_build("FROM base\n", &["-t", &name, "--push"]);
    let pull = || sandbox.buildx_build(&format!("FROM {name}\nRUN true\n"), &[]);
    let login = sandbox.write("../client/config.json", auths.to_string());
    push().succeeds();
    pull().succeeds();
    std::fs::remove_file(login).unwrap();
    push().fails_with(&[registry.address()]);
    pull().fails_with(&[registry.address()]);
}
