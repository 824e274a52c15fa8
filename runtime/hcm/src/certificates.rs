//! A private certificate authority for the mutual TLS between daemons and HCMs.
//!
//! The operator's folder holds `ca.pem`, `ca.key`, `client.pem` and `client.key`. An HCM's holds
//! `ca.pem`, `server.pem` and `server.key`. Each certificate is good for one side only, so a
//! stolen HCM key gives no way into another HCM.

use std::fs::File;
use std::net::IpAddr;

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use openssl::asn1::Asn1Time;
use openssl::bn::{BigNum, MsbOption};
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAlternativeName,
    SubjectKeyIdentifier,
};
use openssl::x509::{X509, X509Name, X509Ref};
use rimm_error::{Error, ErrorKind, Explain, Result};

use rimm_files::{PRIVATE, PUBLIC, write};

use crate::revocation::{self, WRITABLE};

const CURE: &str = "Make the certificates with `rimm hcm certify`.";

const AUTHORITY_DAYS: u32 = 20 * 365;
/// The least life of a client's certificate that a revocation makes.
const CLIENT_DAYS: i32 = 855;

pub(crate) struct Credential {
    pub certificate: X509,
    pub key: PKey<Private>,
}

enum Role<'a> {
    Authority,
    Client { generation: u64 },
    Server(&'a [String]),
}

fn read(path: &Path) -> Result<Vec<u8>> {
    rimm_files::read(path).explain(format!("cannot read {}", path.display()), CURE)
}

fn parse_certificate(folder: &Path, name: &str) -> Result<X509> {
    let path = folder.join(format!("{name}.pem"));
    X509::from_pem(&read(&path)?)
        .map_err(|_| Error::invalid(format!("{} is not a PEM certificate", path.display()), CURE))
}

pub(crate) fn read_certificate(folder: &Path, name: &str) -> Result<X509> {
    let (certificate, path) =
        (parse_certificate(folder, name)?, folder.join(format!("{name}.pem")));
    if Asn1Time::days_from_now(0).is_ok_and(|now| certificate.not_after() < now) {
        let cause = format!("{} expired on {}", path.display(), certificate.not_after());
        return Err(Error::untrusted(cause, CURE));
    }
    Ok(certificate)
}

/// See [`revocation`]. A certificate that names no generation is of the first.
pub(crate) fn generation_of(certificate: &X509Ref) -> u64 {
    let entry = certificate.subject_name().entries_by_nid(Nid::GENERATIONQUALIFIER).next();
    entry.and_then(|entry| str::from_utf8(entry.data().as_slice()).ok()?.parse().ok()).unwrap_or(0)
}

impl Credential {
    pub fn load(folder: &Path, name: &str) -> Result<Self> {
        let certificate = read_certificate(folder, name)?;
        let path = folder.join(format!("{name}.key"));
        let pem = read(&path)?;
        if rimm_files::is_open_to_others(&path) {
            let cause = format!("other users can read the private key {}", path.display());
            return Err(Error::denied(cause, format!("Run: chmod 600 {}", path.display())));
        }
        let key = PKey::private_key_from_pem_passphrase(&pem, b"").ok();
        match key.filter(|key| certificate.public_key().is_ok_and(|own| own.public_eq(key))) {
            Some(key) => Ok(Self { certificate, key }),
            None => Err(Error::invalid(
                format!("{} is not the key of {name}.pem", path.display()),
                CURE,
            )),
        }
    }

    fn save(&self, folder: &Path, name: &str) -> Result<()> {
        let attempt = || {
            write(
                &folder.join(format!("{name}.key")),
                &self.key.private_key_to_pem_pkcs8()?,
                PRIVATE,
            )?;
            write(&folder.join(format!("{name}.pem")), &self.certificate.to_pem()?, PUBLIC)
        };
        attempt().explain(format!("cannot write in {}", folder.display()), WRITABLE)
    }

    fn issue(role: &Role, issuer: Option<&Self>, days: u32) -> Result<Self> {
        Self::build(role, issuer, days).explain_as(
            ErrorKind::Invalid,
            "cannot make a certificate",
            "Check the names.",
        )
    }

    fn build(role: &Role, issuer: Option<&Self>, days: u32) -> Result<Self, ErrorStack> {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
        let key = PKey::from_ec_key(EcKey::generate(&curve)?)?;
        let mut serial = BigNum::new()?;
        serial.rand(127, MsbOption::ONE, false)?;
        let title = match role {
            Role::Authority => "rimmkit HCM authority",
            Role::Client { .. } => "rimmkit daemon",
            Role::Server(_) => "rimmkit HCM",
        };
        let mut name = X509Name::builder()?;
        name.append_entry_by_nid(Nid::COMMONNAME, title)?;
        if let Role::Client { generation } = role {
            name.append_entry_by_nid(Nid::GENERATIONQUALIFIER, &generation.to_string())?;
        }
        let name = name.build();
        // A BMC's clock may be behind.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let yesterday = Asn1Time::from_unix(now as libc::time_t - 86_400)?;

        let mut draft = X509::builder()?;
        draft.set_version(2)?;
        draft.set_serial_number(&*serial.to_asn1_integer()?)?;
        draft.set_subject_name(&name)?;
        draft.set_issuer_name(issuer.map_or(&name, |issuer| issuer.certificate.subject_name()))?;
        draft.set_not_before(&yesterday)?;
        draft.set_not_after(&*Asn1Time::days_from_now(days)?)?;
        draft.set_pubkey(&key)?;
        let context = draft.x509v3_context(issuer.map(|issuer| &*issuer.certificate), None);
        let mut extensions = vec![SubjectKeyIdentifier::new().build(&context)?];
        if let Role::Authority = role {
            extensions.push(BasicConstraints::new().critical().ca().pathlen(0).build()?);
            extensions.push(KeyUsage::new().critical().key_cert_sign().build()?);
        } else {
            extensions.push(AuthorityKeyIdentifier::new().keyid(true).build(&context)?);
            extensions.push(BasicConstraints::new().critical().build()?);
            extensions.push(KeyUsage::new().critical().digital_signature().build()?);
        }
        if let Role::Client { .. } = role {
            extensions.push(ExtendedKeyUsage::new().client_auth().build()?);
        }
        if let Role::Server(hosts) = role {
            let mut names = SubjectAlternativeName::new();
            for host in *hosts {
                if host.parse::<IpAddr>().is_ok() {
                    names.ip(host)
                } else {
                    names.dns(host)
                };
            }
            extensions.push(names.build(&context)?);
            extensions.push(ExtendedKeyUsage::new().server_auth().build()?);
        }
        extensions.into_iter().try_for_each(|extension| draft.append_extension(extension))?;
        draft.sign(issuer.map_or(&key, |issuer| &issuer.key), MessageDigest::sha256())?;
        Ok(Self { certificate: draft.build(), key })
    }
}

fn private_folder(folder: &Path) -> Result<()> {
    rimm_files::create_private_folder(folder)
        .explain(format!("cannot use the folder {}", folder.display()), WRITABLE)
}

fn is_host(name: &str) -> bool {
    let label = |part: &str| {
        (1..64).contains(&part.len()) && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    name.parse::<IpAddr>().is_ok() || name.split('.').all(label)
}

/// Writes into `output` the credentials of an HCM that is reached by any of `hosts`.
///
/// The authority and the client's credentials in `operator` are made on first use. The client's
/// certificate is renewed whenever it would expire before the new one; the authority never is.
pub fn certify(operator: &Path, output: &Path, hosts: &[String], days: u32) -> Result<()> {
    if hosts.is_empty() || !hosts.iter().all(|host| is_host(host)) {
        let cause = format!("{hosts:?} are not host names or IP addresses");
        return Err(Error::invalid(
            cause,
            "Give --host as daemons will reach the HCM, with no port.",
        ));
    }
    let _lock = locked(operator)?;
    let has = |folder: &Path, name: &str| folder.join(name).symlink_metadata().is_ok();
    let another = || {
        let cause = format!("{} trusts another authority than yours", output.display());
        Error::untrusted(cause, "Name that authority with --credentials, or choose a new folder.")
    };
    if !has(operator, "ca.pem") {
        if has(operator, "ca.key") || has(operator, "client.pem") {
            let cause = format!("{} has credentials, and no ca.pem", operator.display());
            return Err(Error::not_found(cause, "Copy ca.pem back from any HCM's folder."));
        }
        if has(output, "ca.pem") {
            return Err(another());
        }
        Credential::issue(&Role::Authority, None, AUTHORITY_DAYS)?.save(operator, "ca")?;
    }
    let authority = load_authority(operator)?;
    if has(output, "ca.pem") && parse_certificate(output, "ca")? != authority.certificate {
        return Err(another());
    }
    private_folder(output)?;
    let server = Credential::issue(&Role::Server(hosts), Some(&authority), days)?;
    let generation = current_generation(operator)?;
    let serves = |client: Credential| {
        client.certificate.not_after() >= server.certificate.not_after()
            && generation_of(&client.certificate) == generation
    };
    if !Credential::load(operator, "client").is_ok_and(serves) {
        Credential::issue(&Role::Client { generation }, Some(&authority), days + 30)?
            .save(operator, "client")?;
    }
    server.save(output, "server")?;
    revocation::record(output, generation)?;
    write(&output.join("ca.pem"), &read(&operator.join("ca.pem"))?, PUBLIC)
        .explain(format!("cannot write in {}", output.display()), WRITABLE)
}

/// Gives `operator` a new client key, whose generation revokes every earlier one.
pub fn revoke_clients(operator: &Path) -> Result<()> {
    let authority = load_authority(operator)?;
    let _lock = locked(operator)?;
    let generation = current_generation(operator)? + 1;
    let left = |old: X509| Asn1Time::days_from_now(0).ok()?.diff(old.not_after()).ok();
    let days = parse_certificate(operator, "client").ok().and_then(left).map_or(0, |t| t.days + 1);
    let days = days.max(CLIENT_DAYS).unsigned_abs();
    revocation::record(operator, generation)?;
    Credential::issue(&Role::Client { generation }, Some(&authority), days)?
        .save(operator, "client")
}

/// Tells the HCM whose credentials are in `folder` of all that `operator` has revoked.
pub fn pass_on_revocations(operator: &Path, folder: &Path) -> Result<()> {
    if parse_certificate(folder, "ca")? != parse_certificate(operator, "ca")? {
        let cause = format!("{} trusts another authority than yours", folder.display());
        return Err(Error::untrusted(cause, "Give the folder that `rimm hcm certify` wrote."));
    }
    revocation::record(folder, current_generation(operator)?)
}

fn current_generation(operator: &Path) -> Result<u64> {
    let held = parse_certificate(operator, "client").map_or(0, |client| generation_of(&client));
    Ok(revocation::recorded(operator)?.max(held))
}

fn load_authority(operator: &Path) -> Result<Credential> {
    Credential::load(operator, "ca").map_err(|error| match operator.join("ca.key").exists() {
        true => error,
        false => error.with_cure("Run this where ca.key is: name it with --credentials."),
    })
}

fn locked(folder: &Path) -> Result<File> {
    private_folder(folder)?;
    rimm_files::lock_folder(folder).explain(format!("cannot lock {}", folder.display()), WRITABLE)
}
