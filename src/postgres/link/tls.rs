//! Encrypting the connection, and checking certificates as libpq does.

use std::error::Error as StdError;
use std::path::{Path, PathBuf};

use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslConnectorBuilder, SslFiletype, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::store::{X509Lookup, X509StoreBuilder};
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509Ref};
use postgres::config::SslMode;
use postgres_openssl::MakeTlsConnector;

use super::conninfo::{Parameters, bad, is_exposed, users_file};
use crate::model::{Error, Result};

/// OpenSSL's `X509_V_ERR_IP_ADDRESS_MISMATCH`.
const IP_ADDRESS_MISMATCH: i32 = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Whose certificates are accepted.
enum Issuers {
    Anyone,
    OfTheSystem,
    InFile(PathBuf),
}

/// It has no `Debug`, since it holds the key's password.
pub struct Tls {
    mode: Mode,
    issuers: Issuers,
    revoked: Option<PathBuf>,
    revoked_directory: Option<String>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    key_password: String,
    sends_name: bool,
    versions: [Option<SslVersion>; 2],
}

impl Tls {
    pub fn of(given: &Parameters) -> Result<Self> {
        let modes = [
            ("disable", Mode::Disable),
            ("allow", Mode::Allow),
            ("prefer", Mode::Prefer),
            ("require", Mode::Require),
            ("verify-ca", Mode::VerifyCa),
            ("verify-full", Mode::VerifyFull),
        ];
        let mode = given.choose("sslmode", &modes)?.unwrap_or(Mode::Prefer);
        let usual = |name: &str| users_file(&format!(".postgresql/{name}"), name);
        let named = given.get("sslrootcert").filter(|_| mode != Mode::Disable);
        let issuers = match (named, usual("root.crt").filter(|file| file.exists())) {
            (Some("system"), _) | (None, None) if mode == Mode::VerifyFull => Issuers::OfTheSystem,
            (Some("system"), _) | (None, None) if named.is_some() || mode == Mode::VerifyCa => {
                return Err(bad(
                    "anyone can get a certificate from the system's issuers; use sslmode=verify-full, or name your own issuer's file with sslrootcert",
                ));
            }
            (Some(file), _) if !Path::new(file).exists() => {
                return Err(bad(format!("the sslrootcert {file:?} does not exist; name a PEM file")));
            }
            (Some(file), _) => Issuers::InFile(file.into()),
            (None, usual) => usual.map_or(Issuers::Anyone, Issuers::InFile),
        };
        let versions = [
            ("TLSv1", SslVersion::TLS1),
            ("TLSv1.1", SslVersion::TLS1_1),
            ("TLSv1.2", SslVersion::TLS1_2),
            ("TLSv1.3", SslVersion::TLS1_3),
        ];
        let shows_certificate =
            given.choose("sslcertmode", &[("allow", true), ("disable", false)])? != Some(false);
        Ok(Self {
            mode,
            issuers,
            revoked: given.file("sslcrl", usual("root.crl").filter(|file| file.exists())),
            revoked_directory: given.get("sslcrldir").map(str::to_owned),
            certificate: given.file("sslcert", usual("postgresql.crt")).filter(|_| shows_certificate),
            key: given.file("sslkey", usual("postgresql.key")),
            key_password: given.get("sslpassword").unwrap_or_default().to_owned(),
            sends_name: given.get("sslsni") != Some("0"),
            versions: [
                given.choose("ssl_min_protocol_version", &versions)?.or(Some(SslVersion::TLS1_2)),
                given.choose("ssl_max_protocol_version", &versions)?,
            ],
        })
    }

    /// The ways to connect over TCP. The second is tried if the server refuses the first.
    pub fn attempts(&self) -> &'static [SslMode] {
        match self.mode {
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Prefer],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => &[SslMode::Require],
        }
    }

    /// Reads the files.
    pub fn connector(&self) -> Result<MakeTlsConnector> {
        let mut builder =
            SslConnector::builder(SslMethod::tls_client()).map_err(|error| unusable("OpenSSL", error))?;
        self.set_protocol(&mut builder).map_err(|error| unusable("those versions of TLS", error))?;
        self.set_issuers(&mut builder)
            .map_err(|error| unusable("sslrootcert, sslcrl or sslcrldir; name files of PEM", error))?;
        if let Some(certificate) = self.certificate.as_ref().filter(|file| file.exists()) {
            let what = format!(
                "the client certificate {certificate:?} with the key {:?}",
                self.key.clone().unwrap_or_default()
            );
            self.set_identity(&mut builder, certificate).map_err(|error| unusable(&what, error))?;
        }
        let mut connector = MakeTlsConnector::new(builder.build());
        let (checks_name, sends_name) = (self.mode == Mode::VerifyFull, self.sends_name);
        connector.set_callback(move |connection, host| {
            connection.set_verify_hostname(checks_name);
            connection.set_use_server_name_indication(sends_name);
            if checks_name {
                let host = host.to_owned();
                connection.set_verify_callback(SslVerifyMode::PEER, move |is_valid, check| {
                    is_valid
                        || check.error().as_raw() == IP_ADDRESS_MISMATCH
                            && check
                                .current_cert()
                                .is_some_and(|certificate| has_address_as_name(certificate, &host))
                });
            }
            Ok(())
        });
        Ok(connector)
    }

    fn set_protocol(&self, builder: &mut SslConnectorBuilder) -> Result<(), openssl::error::ErrorStack> {
        builder.set_min_proto_version(self.versions[0])?;
        builder.set_max_proto_version(self.versions[1])?;
        postgres_openssl::set_postgresql_alpn(builder)
    }

    fn set_issuers(&self, builder: &mut SslConnectorBuilder) -> Result<(), Box<dyn StdError>> {
        // In place of the builder's own, which has the system's issuers.
        let mut store = X509StoreBuilder::new()?;
        match &self.issuers {
            Issuers::Anyone => {
                builder.set_verify(SslVerifyMode::NONE);
                return Ok(());
            }
            Issuers::OfTheSystem => store.set_default_paths()?,
            Issuers::InFile(file) => {
                let issuers = X509::stack_from_pem(&std::fs::read(file)?)?;
                issuers.first().ok_or("it holds no certificate")?;
                issuers.into_iter().try_for_each(|issuer| store.add_cert(issuer))?;
            }
        }
        if let Some(file) = &self.revoked {
            store.add_lookup(X509Lookup::file())?.load_crl_file(file, SslFiletype::PEM)?;
        }
        if let Some(directory) = &self.revoked_directory {
            store.add_lookup(X509Lookup::hash_dir())?.add_dir(directory, SslFiletype::PEM)?;
        }
        if self.revoked.is_some() || self.revoked_directory.is_some() {
            store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)?;
        }
        builder.set_cert_store(store.build());
        Ok(())
    }

    fn set_identity(
        &self,
        builder: &mut SslConnectorBuilder,
        certificate: &Path,
    ) -> Result<(), Box<dyn StdError>> {
        let file = self.key.as_ref().ok_or("there is none; name it with sslkey")?;
        if is_exposed(&file.metadata()?, true) {
            return Err("others can read the key; run chmod 600 on it".into());
        }
        let bytes = std::fs::read(file)?;
        let key = PKey::private_key_from_pem_passphrase(&bytes, self.key_password.as_bytes())
            .or_else(|error| PKey::private_key_from_der(&bytes).map_err(|_| error))
            .map_err(|error| format!("{error}; give an encrypted key's password with sslpassword"))?;
        builder.set_certificate_chain_file(certificate)?;
        Ok(builder.set_private_key(&key).and_then(|()| builder.check_private_key())?)
    }
}

/// Unlike OpenSSL, libpq takes an IP address that a certificate gives as a name.
fn has_address_as_name(certificate: &X509Ref, address: &str) -> bool {
    let others = Vec::from_iter(certificate.subject_alt_names().into_iter().flatten());
    let mut common = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).take(1);
    others.iter().any(|name| name.dnsname() == Some(address))
        || others.iter().all(|name| name.ipaddress().is_none())
            && common.any(|name| name.data().as_slice() == address.as_bytes())
}

fn unusable(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot use {what}: {cause}"))
}
