//! Resets the host with the action `ComputerSystem.Reset` of a Redfish service. Its calls block.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rimm_error::{Error, ErrorKind, Explain, Result};
use serde_json::{Value, json};
use ureq::http::{Response, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Body};

use crate::config::{RedfishService, ResetType};

const ANSWER_WITHIN: Duration = Duration::from_secs(20);
const MAX_ANSWER: u64 = 256 << 10;
const SYSTEM_CURE: &str =
    "Give redfish.system the host's URL, such as https://127.0.0.1/redfish/v1/Systems/system.";

pub struct Redfish {
    agent: Agent,
    origin: String,
    system: String,
    user: String,
    password_file: PathBuf,
    reset_type: ResetType,
}

/// The request that would reset the host now.
pub struct Plan {
    pub target: String,
    pub reset_type: String,
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// The scheme, host and port of a URL to which a password may be sent.
fn origin_of(url: &str) -> Result<String> {
    let url = url.parse::<Uri>().unwrap_or_default();
    let (Some(scheme @ ("http" | "https")), Some(place)) = (url.scheme_str(), url.authority())
    else {
        return Err(Error::invalid("redfish.system is not an https:// URL", SYSTEM_CURE));
    };
    if place.as_str().contains('@') {
        return Err(Error::invalid("redfish.system holds a user", "Use user and password_file."));
    }
    if scheme == "http" && !is_loopback(place.host()) {
        let cause = "the Redfish password would cross the network in clear";
        return Err(Error::invalid(cause, "Give redfish.system an https:// URL."));
    }
    Ok(format!("{scheme}://{place}"))
}

fn authorities(path: &Path) -> Result<RootCerts> {
    let (doing, cure) = (format!("no certificate in {}", path.display()), "Give a PEM file.");
    let pem = rimm_files::read(path).explain(&doing, cure)?;
    let found = ureq::tls::parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    match &found.collect::<Vec<_>>()[..] {
        [] => Err(Error::invalid(doing, cure)),
        found => Ok(RootCerts::new_with_certs(found)),
    }
}

impl Redfish {
    pub fn new(service: &RedfishService) -> Result<Self> {
        let roots = service.ca.as_deref().map_or(Ok(RootCerts::PlatformVerifier), authorities)?;
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).build();
        // The password goes where the config says: no proxy, and no redirect.
        let agent = Agent::config_builder().tls_config(tls).proxy(None).max_redirects(0);
        let agent = agent.max_idle_connections(0).http_status_as_error(false);
        let redfish = Self {
            agent: agent.timeout_global(Some(ANSWER_WITHIN)).build().into(),
            origin: origin_of(&service.system)?,
            system: service.system.clone(),
            user: service.user.clone(),
            password_file: service.password_file.clone(),
            reset_type: service.reset_type,
        };
        redfish.authorization().map(|_| redfish)
    }

    /// The file is read each time, so a new password needs no restart.
    fn authorization(&self) -> Result<String> {
        let name = self.password_file.display();
        let password = rimm_files::read_text(&self.password_file)
            .explain(format!("cannot read {name}"), "Put the Redfish user's password there.")?;
        if rimm_files::is_open_to_others(&self.password_file) {
            let cause = format!("other users can read the password in {name}");
            return Err(Error::denied(cause, format!("Run: chmod 600 {name}")));
        }
        let pair = format!("{}:{}", self.user, password.trim_matches(['\r', '\n']));
        Ok(format!("Basic {}", openssl::base64::encode_block(pair.as_bytes())))
    }

    fn document(&self, answer: Result<Response<Body>, ureq::Error>) -> Result<Value> {
        let doing = format!("cannot use the Redfish service at {}", self.origin);
        let cure = "Check that it runs, and that redfish.ca vouches for it under that name.";
        let mut answer = answer.explain_as(ErrorKind::Unreachable, &doing, cure)?;
        let body = answer.body_mut().with_config().limit(MAX_ANSWER).read_to_vec();
        let body = body.explain_as(ErrorKind::Unreachable, &doing, cure)?;
        let document: Value = serde_json::from_slice(&body).unwrap_or_default();
        let (status, error) = (answer.status(), &document["error"]);
        let said = [&error["@Message.ExtendedInfo"][0]["Message"], &error["message"]];
        let said = said.into_iter().find_map(Value::as_str).map(|text| format!(": {text:.300}"));
        let cause = format!("{doing}: it answered {status}{}", said.unwrap_or_default());
        let cause = cause.replace(char::is_control, " ");
        match status.as_u16() {
            200..300 => Ok(document),
            401 | 403 => {
                Err(Error::denied(cause, "Check redfish.user, its role and its password."))
            }
            300..=399 | 404 => Err(Error::not_found(cause, SYSTEM_CURE)),
            _ => Err(Error::unreachable(cause, "See the BMC's own log.")),
        }
    }

    pub fn plan(&self) -> Result<Plan> {
        let request = self.agent.get(&self.system).header("accept", "application/json");
        let system =
            self.document(request.header("authorization", self.authorization()?).call())?;
        let action = &system["Actions"]["#ComputerSystem.Reset"];
        let is_path = |path: &&str| path.starts_with('/') && !path.starts_with("//");
        let target = action["target"].as_str().map(|url| url.trim_start_matches(&self.origin));
        let target = target.filter(is_path).ok_or_else(|| {
            let cause = format!("{} offers no ComputerSystem.Reset on that server", self.system);
            Error::unsupported(cause, SYSTEM_CURE)
        })?;
        let reset_type = match system["PowerState"].as_str() {
            Some("Off") => "On".into(),
            _ => format!("{:?}", self.reset_type),
        };
        let allowed = &action["ResetType@Redfish.AllowableValues"];
        if allowed.as_array().is_some_and(|types| !types.contains(&json!(reset_type))) {
            let cause = format!("the Redfish service has no {reset_type}, but only {allowed}");
            return Err(Error::unsupported(cause, "Change redfish.reset_type."));
        }
        Ok(Plan { target: format!("{}{target}", self.origin), reset_type })
    }

    /// It returns when the service has accepted the request. The lines show the reset itself.
    pub fn reset(&self) -> Result<()> {
        let Plan { target, reset_type } = self.plan()?;
        let request = self.agent.post(&target).header("authorization", self.authorization()?);
        let body = json!({ "ResetType": reset_type }).to_string();
        self.document(request.content_type("application/json").send(body)).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_goes_only_over_tls_or_loopback() {
        for origin in ["https://bmc.example", "http://localhost:1", "http://[::1]"] {
            assert_eq!(origin_of(&format!("{origin}/redfish/v1/Systems/1")).unwrap(), origin);
        }
        for url in ["http://bmc.example/", "https://a:secret@bmc.example/", "bmc.example", ""] {
            assert!(!origin_of(url).unwrap_err().cause.contains("secret"));
        }
    }
}
