//! Private authorities and insecure registries.

use std::fs;

use overply_registry::Error;
use overply_testkit::{Need, Registry, RegistryOptions, require};

use crate::fixture::*;

#[test]
fn a_private_authority_is_trusted_only_when_listed() {
    if !require(&[Need::Registry]) {
        return;
    }
    for self_signed in [false, true] {
        let registry = Registry::start_with(RegistryOptions { tls: true, self_signed, login: None });
        let reference = name(registry.address(), "app");
        let certs = tempfile::tempdir().unwrap();
        let with_certs = || client(&[("OVERPLY_CERTS_DIR", certs.path().to_str().unwrap())]);
        assert!(matches!(with_certs().push(&reference, &sample()), Err(Error::Tls { .. })));

        let ca = certs.path().join(registry.address()).join("ca.crt");
        fs::create_dir(ca.parent().unwrap()).unwrap();
        fs::write(&ca, "not a certificate").unwrap();
        assert_fails(pull(&with_certs(), &reference), "ca.crt: it holds no PEM certificate");

        let pem = fs::read_to_string(registry.ca_certificate()).unwrap();
        fs::write(&ca, format!("\u{feff}{}", pem.replace('\n', "\r\n"))).unwrap();
        with_certs().push(&reference, &sample()).unwrap();
        assert_pulls(&with_certs(), &reference);
        assert_pulls(&client(&[("OVERPLY_INSECURE_REGISTRIES", registry.address())]), &reference);
    }
}
