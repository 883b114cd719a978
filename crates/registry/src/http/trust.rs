//! Which servers to believe, and which certificate to show them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::error::{Error, Result};

/// TLS files for one server, on top of the system's roots.
#[derive(Default)]
pub(crate) struct Trust {
    pub(crate) authorities: Vec<PathBuf>,
    /// A client certificate and its key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
    pub(crate) skip_verification: bool,
}

impl Trust {
    /// Docker's layout: `DIR/ADDRESS/*.crt` are authorities, and `NAME.cert` goes with `NAME.key`.
    pub(crate) fn from_certs_dirs(dirs: &[PathBuf], address: &str) -> Result<Self> {
        let mut trust = Self::default();
        for dir in dirs.iter().map(|dir| dir.join(address)) {
            let entries = match fs::read_dir(&dir) {
                // Without root, /etc/docker is often closed.
                Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => continue,
                other => other.map_err(Error::file(&dir))?,
            };
            let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            paths.sort();
            for path in paths {
                match path.extension().and_then(|extension| extension.to_str()) {
                    Some("crt") => trust.authorities.push(path),
                    Some("cert") if trust.identity.is_none() => {
                        trust.identity = Some((path.clone(), path.with_extension("key")));
                    }
                    _ => {}
                }
            }
        }
        Ok(trust)
    }

    pub(super) fn client_config(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        let mut listed = rustls_native_certs::load_native_certs().certs;
        roots.add_parsable_certificates(listed.iter().cloned());
        if roots.is_empty() {
            // A bare CI image has no ca-certificates package.
            roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
        }
        for path in &self.authorities {
            for certificate in read_certificates(path)? {
                roots.add(certificate.clone()).map_err(|error| invalid(path, error))?;
                listed.push(certificate);
            }
        }
        let unusable = |problem: String| Error::Setting { name: "TLS".into(), problem };
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs only a C compiler")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let standard = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .map_err(|error| unusable(error.to_string()))?;
        let verifier = Verifier { standard, listed, skip: self.skip_verification };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key_path)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(&read_pem(key_path)?).map_err(|e| invalid(key_path, e))?;
        builder.with_client_auth_cert(read_certificates(certificate)?, key).map_err(|e| invalid(key_path, e))
    }
}

fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let text = fs::read(path).map_err(Error::file(path))?;
    Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec())
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read_pem(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if certificates.is_empty() => Err(invalid(path, "it holds no PEM certificate")),
        other => other.map_err(|error| invalid(path, error)),
    }
}

fn invalid(path: &Path, problem: impl ToString) -> Error {
    Error::InvalidFile { path: path.to_owned(), problem: problem.to_string() }
}

#[derive(Debug)]
struct Verifier {
    standard: Arc<WebPkiServerVerifier>,
    listed: Vec<CertificateDer<'static>>,
    skip: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.skip {
            return Ok(ServerCertVerified::assertion());
        }
        match self.standard.verify_server_cert(server, intermediates, name, ocsp, now) {
            // `openssl req -x509` makes a certificate that is its own authority. Docker accepts one
            // that the user listed; webpki refuses it, but only after it has checked the dates.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(cause)))
                if matches!(cause.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
            {
                if !self.listed.iter().any(|listed| listed == server) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&ParsedCertificate::try_from(server)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.skip {
            return Ok(HandshakeSignatureValid::assertion());
        }
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.skip {
            return Ok(HandshakeSignatureValid::assertion());
        }
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}
