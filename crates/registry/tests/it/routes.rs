//! Mirrors and proxies. Names under `.test` reach only the tests' own proxies.

use overply_testkit::{HttpReply, HttpServer, Need, Registry, RegistryOptions, require};

use crate::fixture::*;

#[test]
fn mirrors_are_tried_in_order_before_the_registry() {
    let (registry, mirror) = (scripted(|_| None), scripted(|_| None));
    let broken = HttpServer::start(|_| HttpReply::new(500, ""));
    let home = registry.address();
    let list = format!("{home}={},{home}={}", broken.url(""), mirror.url("/cache"));
    assert_pulls(&client(&[("OVERPLY_REGISTRY_MIRRORS", &list)]), &name(home, "app"));
    assert!(registry.requests("").is_empty() && broken.requests("blobs").is_empty());
    assert_eq!(mirror.requests("/v2/cache/app/").len(), 3);

    let forgetful = scripted(|request| request.target.contains(&layer_id()).then(|| HttpReply::new(404, "")));
    let client = client(&[("OVERPLY_REGISTRY_MIRRORS", &format!("{home}={}", forgetful.url("")))]);
    assert_pulls(&client, &name(home, "app"));
    assert_eq!(registry.requests("/v2/app/").len(), 1);
    client.push(&name(home, "app"), &sample()).unwrap();
    assert!(forgetful.requests("").iter().all(|request| request.method == "GET"));
}

#[test]
fn plain_http_goes_to_the_proxy_with_the_whole_url() {
    let proxy = HttpServer::start(|_| HttpReply::new(200, "hello"));
    let client = client(&[("http_proxy", &format!("http://me:secret@{}", proxy.address()))]);
    let mut body = Vec::new();
    client.download("http://files.test/a?b", None, None, &mut body).unwrap();
    let request = &proxy.requests("")[0];
    assert_eq!((request.target.as_str(), &body[..]), ("http://files.test/a?b", &b"hello"[..]));
    assert_eq!(request.header("proxy-authorization"), Some(BASIC));
}

#[test]
fn tls_goes_through_the_proxys_tunnel() {
    if !require(&[Need::Registry]) {
        return;
    }
    let registry = Registry::start_with(RegistryOptions { tls: true, self_signed: true, login: None });
    let address = registry.address().to_owned();
    let proxy = HttpServer::start(move |_| HttpReply::tunnel(&address));
    let proxies = [("HTTPS_PROXY", proxy.address()), ("HTTP_PROXY", proxy.address())];
    let reference = name("registry.test", "app");
    let insecure = client(&[proxies[0], proxies[1], ("OVERPLY_INSECURE_REGISTRIES", "registry.test")]);
    insecure.push(&reference, &sample()).unwrap();
    assert_pulls(&insecure, &reference);
    assert!(proxy.requests("").iter().all(|request| request.target == "registry.test:443"));

    let certs = tempfile::tempdir().unwrap();
    std::fs::create_dir(certs.path().join("registry.test")).unwrap();
    std::fs::copy(registry.ca_certificate(), certs.path().join("registry.test/ca.crt")).unwrap();
    let strict = client(&[proxies[0], proxies[1], ("OVERPLY_CERTS_DIR", certs.path().to_str().unwrap())]);
    assert_fails(pull(&strict, &reference), "not valid for name");
}
