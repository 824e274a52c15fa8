//! What `sslmode` and the other TLS parameters mean. Only the default differs from `psql`'s.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::store::{X509Lookup, X509StoreBuilder};
use openssl::x509::verify::X509VerifyFlags;
use postgres_openssl::MakeTlsConnector;
use tokio::sync::Mutex;
use tokio_postgres::config::SslMode;

use super::url::{Parameters, bad_value, refused};
use crate::db_error::{DbError, Kind};

/// The files are read again after this long, so a renewed certificate needs no restart.
const FILES_LAST: Duration = Duration::from_secs(30);

/// Who may vouch for the server.
#[derive(Debug, PartialEq, Eq)]
enum Roots {
    Anyone,
    System,
    /// Every certificate in this file, and no other.
    File(PathBuf),
}

pub struct Tls {
    pub mode: SslMode,
    roots: Roots,
    check_name: bool,
    oldest: SslVersion,
    parameters: Parameters,
    built: Mutex<Option<(Instant, MakeTlsConnector)>>,
}

impl Tls {
    pub fn new(parameters: &Parameters) -> Result<Self, DbError> {
        let named = parameters.get("sslrootcert");
        let default = match named {
            Some("system") => "verify-full",
            _ if !parameters.is_loopback() => "verify-full",
            Some(_) => "verify-ca",
            None => "prefer",
        };
        let asked = parameters.get("sslmode").unwrap_or(default);
        let file = parameters.file("sslrootcert", ".postgresql/root.crt").map(Roots::File);
        let (mode, roots) = match (asked, named) {
            ("verify-full", Some("system")) => (SslMode::Require, Roots::System),
            (_, Some("system")) => {
                return Err(refused("`sslrootcert=system` needs `sslmode=verify-full`"));
            }
            ("disable", _) => (SslMode::Disable, Roots::Anyone),
            ("prefer", None) => (SslMode::Prefer, Roots::Anyone),
            ("prefer", _) => (SslMode::Prefer, file.unwrap_or(Roots::Anyone)),
            ("require", _) => (SslMode::Require, file.unwrap_or(Roots::Anyone)),
            ("verify-ca", _) => {
                let none = || refused("`sslmode=verify-ca` needs `sslrootcert`");
                (SslMode::Require, file.ok_or_else(none)?)
            }
            ("verify-full", _) => (SslMode::Require, file.unwrap_or(Roots::System)),
            _ => return Err(bad_value("sslmode")),
        };
        let oldest = match parameters.get("ssl_min_protocol_version") {
            None | Some("TLSv1.2") => SslVersion::TLS1_2,
            Some("TLSv1.3") => SslVersion::TLS1_3,
            Some(_) => return Err(bad_value("ssl_min_protocol_version")),
        };
        let mode = if parameters.is_socket() { SslMode::Disable } else { mode };
        let (check_name, parameters) = (asked == "verify-full", parameters.clone());
        Ok(Self { mode, roots, check_name, oldest, parameters, built: Mutex::default() })
    }

    /// Building one parses all of the system's authorities, which is too slow for every retry.
    pub async fn connector(self: &Arc<Self>) -> Result<MakeTlsConnector, DbError> {
        let mut built = self.built.lock().await;
        if let Some((_, connector)) = built.as_ref().filter(|(at, _)| at.elapsed() < FILES_LAST) {
            return Ok(connector.clone());
        }
        let tls = self.clone();
        let connector = tokio::task::spawn_blocking(move || tls.build()).await;
        let connector = connector.map_err(|error| DbError::new(Kind::Tls, error))??;
        Ok(built.insert((Instant::now(), connector)).1.clone())
    }

    fn build(&self) -> Result<MakeTlsConnector, DbError> {
        let failed = |error: ErrorStack| DbError::new(Kind::Tls, error);
        let mut builder = SslConnector::builder(SslMethod::tls_client()).map_err(failed)?;
        builder.set_min_proto_version(Some(self.oldest)).map_err(failed)?;
        let file = |name, in_home| {
            self.parameters.file(name, in_home).filter(|_| self.mode != SslMode::Disable)
        };
        match &self.roots {
            Roots::File(path) if self.mode != SslMode::Disable => {
                builder.set_cert_store(X509StoreBuilder::new().map_err(failed)?.build());
                builder.set_ca_file(path).map_err(unusable("sslrootcert", path))?;
            }
            Roots::Anyone => builder.set_verify(SslVerifyMode::NONE),
            _ => {}
        }
        if let Some(path) = file("sslcrl", ".postgresql/root.crl") {
            let store = builder.cert_store_mut();
            let lookup = store.add_lookup(X509Lookup::file()).map_err(failed)?;
            lookup.load_crl_file(&path, SslFiletype::PEM).map_err(unusable("sslcrl", &path))?;
            let flags = X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL;
            store.set_flags(flags).map_err(failed)?;
        }
        if let Some(path) = file("sslcert", ".postgresql/postgresql.crt") {
            builder.set_certificate_chain_file(&path).map_err(unusable("sslcert", &path))?;
            let path = file("sslkey", ".postgresql/postgresql.key");
            let path = path.ok_or_else(|| refused("`sslcert` needs `sslkey`"))?;
            let pem = std::fs::read(&path).map_err(unusable("sslkey", &path))?;
            let password = self.parameters.get("sslpassword").unwrap_or_default();
            PKey::private_key_from_pem_passphrase(&pem, password.as_bytes())
                .and_then(|key| builder.set_private_key(&key))
                .map_err(unusable("sslkey", &path))?;
        }
        let (mut connector, check_name) = (MakeTlsConnector::new(builder.build()), self.check_name);
        connector.set_callback(move |connection, _| {
            connection.set_verify_hostname(check_name);
            Ok(())
        });
        Ok(connector)
    }
}

fn unusable<E: std::fmt::Display>(name: &str, path: &Path) -> impl Fn(E) -> DbError {
    move |error| {
        DbError::new(Kind::Tls, format!("`{name}` {} is unusable: {error}", path.display()))
    }
}

#[test]
fn only_a_server_on_this_machine_goes_unverified_by_default() {
    let meaning = |url: &str| {
        let home = |name: &str| (name == "HOME").then(|| "/nonexistent".into());
        let tls = Tls::new(&Parameters::parse(url, home).unwrap()).unwrap();
        (tls.mode, tls.roots, tls.check_name)
    };
    for remote in ["db.example", "192.0.2.1", "localhost.example", "localhost?hostaddr=192.0.2.1"] {
        let url = format!("postgres://{remote}");
        assert_eq!(meaning(&url), (SslMode::Require, Roots::System, true));
    }
    for local in ["localhost", "127.0.0.1", "[::1]"] {
        assert_eq!(meaning(&format!("postgres://{local}/d")).0, SslMode::Prefer);
    }
    assert_eq!(meaning("postgres:///d?host=/run/x").0, SslMode::Disable);
}
