//! The host's roots, and the authority that signs for routed hosts. Its key never leaves this process's memory.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::trust_variables;
use crate::net::host::Host;

/// Where distributions keep their roots. The first that exists counts.
const SYSTEM_ROOTS: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",                // Debian, Arch, Alpine, NixOS
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora, RHEL
    "/etc/pki/tls/certs/ca-bundle.crt",                  // older RHEL
    "/etc/ssl/ca-bundle.pem",                            // openSUSE
    "/etc/ssl/cert.pem",                                 // LibreSSL
];
/// A wildcard route can be asked for any number of names.
const MAX_LEAVES: usize = 256;
const HTTP_1_1: &[u8] = b"http/1.1";
/// What a routed host speaks to a command.
pub(super) const PROTOCOLS: [&[u8]; 2] = [HTTP_1_1, b"http/1.0"];

pub(super) struct Tls {
    /// The owner's own CA files and folders. The bundle replaces their variables, so it must hold what they named.
    extra_roots: Vec<PathBuf>,
    roots: OnceLock<Vec<CertificateDer<'static>>>,
    authority: OnceLock<Result<CertifiedIssuer<'static, KeyPair>, rcgen::Error>>,
    leaves: Mutex<HashMap<Host, Arc<ServerConfig>>>,
}

impl Tls {
    pub(super) fn new(host_env: &[(OsString, OsString)]) -> Self {
        let names_roots = |name: &OsString| name == "SSL_CERT_DIR" || trust_variables().any(|known| name == known);
        let values = host_env.iter().filter(|(name, _)| names_roots(name));
        let extra_roots = values.flat_map(|(_, value)| std::env::split_paths(value)).collect();
        Self { extra_roots, roots: OnceLock::new(), authority: OnceLock::new(), leaves: Mutex::default() }
    }

    /// Certificates only, so a private key that shares a file with them is left behind.
    pub(super) fn bundle(&self) -> io::Result<Vec<u8>> {
        let style = ::pem::EncodeConfig::new().set_line_ending(::pem::LineEnding::LF);
        let encode =
            |der: &CertificateDer<'_>| ::pem::encode_config(&::pem::Pem::new("CERTIFICATE", der.as_ref()), style);
        Ok(self.roots().iter().chain([self.authority()?.der()]).map(encode).collect::<String>().into_bytes())
    }

    /// For connections to real servers. It does not trust the sandbox's own authority.
    pub(super) fn client_config(&self, authorities: &[PathBuf]) -> io::Result<Arc<ClientConfig>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.roots().iter().cloned());
        for file in authorities {
            let unusable = |why: String| io::Error::other(format!("cannot use the CA file {}: {why}", file.display()));
            let found = certificates(file).map_err(|error| unusable(error.to_string()))?;
            if roots.add_parsable_certificates(found).0 == 0 {
                return Err(unusable("it holds no PEM certificate".to_owned()));
            }
        }
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![HTTP_1_1.to_vec()];
        Ok(config.into())
    }

    /// For a command's connection to a routed host.
    pub(super) fn server_config(&self, host: &Host) -> io::Result<Arc<ServerConfig>> {
        let mut leaves = crate::lock(&self.leaves);
        if let Some(config) = leaves.get(host) {
            return Ok(config.clone());
        }
        let (certificate, key) = make_leaf(host, self.authority()?).map_err(io::Error::other)?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(vec![certificate], key.into()))
            .map_err(io::Error::other)?;
        config.alpn_protocols = PROTOCOLS.map(Vec::from).into();
        if leaves.len() >= MAX_LEAVES {
            leaves.clear();
        }
        Ok(leaves.entry(host.clone()).or_insert(config.into()).clone())
    }

    /// A file that cannot be read adds no roots, as with the programs that these variables are meant for.
    fn roots(&self) -> &[CertificateDer<'static>] {
        self.roots.get_or_init(|| {
            let mut files: Vec<_> =
                SYSTEM_ROOTS.iter().map(PathBuf::from).find(|file| file.exists()).into_iter().collect();
            for path in &self.extra_roots {
                match path.read_dir() {
                    Ok(folder) => files.extend(folder.flatten().map(|entry| entry.path())),
                    Err(_) if files.contains(path) => {}
                    Err(_) => files.push(path.clone()),
                }
            }
            let mut seen = HashSet::new();
            let all = files.iter().flat_map(|file| certificates(file).unwrap_or_default());
            all.filter(|root| seen.insert(root.to_vec())).collect()
        })
    }

    fn authority(&self) -> io::Result<&CertifiedIssuer<'static, KeyPair>> {
        (self.authority.get_or_init(make_authority).as_ref())
            .map_err(|error| io::Error::other(format!("cannot make the sandbox's certificate authority: {error}")))
    }
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it is small and builds with a C compiler alone"
)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    CertificateDer::pem_file_iter(file)?.collect()
}

fn make_authority() -> Result<CertifiedIssuer<'static, KeyPair>, rcgen::Error> {
    let key = KeyPair::generate()?;
    // Verifiers find an issuer by its name, and a sandbox inside a sandbox has two of these in its bundle.
    let mark: String = key.public_key_raw().iter().rev().take(6).map(|byte| format!("{byte:02x}")).collect();
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, format!("Leash sandbox authority {mark}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    CertifiedIssuer::self_signed(params, key)
}

fn make_leaf(
    host: &Host,
    authority: &CertifiedIssuer<'_, KeyPair>,
) -> Result<(CertificateDer<'static>, PrivatePkcs8KeyDer<'static>), rcgen::Error> {
    let key = KeyPair::generate()?;
    let mut params = CertificateParams::new([host.to_string().trim_matches(['[', ']']).to_owned()])?;
    params.distinguished_name.push(DnType::CommonName, "Leash routed host");
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Python's strict verification insists on it.
    params.use_authority_key_identifier_extension = true;
    Ok((params.signed_by(&key, authority)?.into(), key.serialize_der().into()))
}
