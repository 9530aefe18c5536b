//! libpq's `sslmode` and `sslrootcert`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::config::SslMode;

use crate::tls::with_ring;

const SYSTEM: &str = "system";

/// Whether TLS is needed, and what is checked of the server. libpq's default would send the password
/// and every conversation to whoever answers, so here it holds only for a server on this machine.
pub(super) fn settings(
    mode: Option<&str>,
    roots: Option<&str>,
    is_local: bool,
) -> Result<(SslMode, ClientConfig), String> {
    let mode =
        mode.unwrap_or(if is_local && roots != Some(SYSTEM) { "prefer" } else { "verify-full" });
    let need = match mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => {
            let known = "disable, allow, prefer, require, verify-ca or verify-full";
            return Err(format!("sslmode must be {known}"));
        }
    };
    let file = match roots {
        _ if mode == "disable" => None,
        Some(SYSTEM) if mode == "verify-full" => None,
        Some(SYSTEM) => return Err("sslrootcert=system needs sslmode=verify-full".into()),
        Some(file) => Some(PathBuf::from(file)),
        None => std::env::home_dir()
            .map(|home| home.join(".postgresql/root.crt"))
            .filter(|file| file.exists()),
    };
    let failed = |why: Error| format!("cannot set up TLS: {why}");
    let builder = with_ring().map_err(failed)?;
    let builder = match (mode, file) {
        ("verify-full", None) => builder.with_platform_verifier().map_err(failed)?,
        ("verify-ca", None) => return Err("sslmode=verify-ca needs sslrootcert=FILE".into()),
        (_, file) => {
            let verifier = Verifier {
                trusted: file.as_deref().map(Trusted::read).transpose()?,
                checks_name: mode == "verify-full",
                algorithms: builder.crypto_provider().signature_verification_algorithms,
            };
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((need, config))
}

#[derive(Debug)]
struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
}

impl Trusted {
    fn read(file: &Path) -> Result<Self, String> {
        let failed = |why: &dyn std::fmt::Display| format!("{}: {why}", file.display());
        let bytes = std::fs::read(file).map_err(|why| failed(&why))?;
        let text = ctxfold_core::decode_text(bytes).map_err(|why| failed(&why))?;
        let certificates: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(text.as_bytes()).collect();
        let certificates = certificates.map_err(|why| failed(&why))?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        if roots.is_empty() {
            return Err(failed(&"it holds no certificate in PEM form"));
        }
        Ok(Self { certificates, roots })
    }
}

/// With nothing `trusted`, it encrypts for whoever answers, as libpq does.
#[derive(Debug)]
struct Verifier {
    trusted: Option<Trusted>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(Trusted { certificates, roots }) = &self.trusted else {
            return Ok(ServerCertVerified::assertion());
        };
        let (parsed, all) = (ParsedCertificate::try_from(own)?, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all) {
            // `openssl req -x509` marks a self-signed certificate as a CA's, which webpki refuses
            // for a server, once it has checked the dates.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if certificates.iter().any(|trusted| trusted == own) => {}
            outcome => outcome?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
