//! The webhook, and the rule on where a secret may be sent.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use openssl::hash::MessageDigest;
use percent_encoding::percent_decode_str;
use rimm_error::{Error, Explain, Result};
use ureq::Agent;
use ureq::http::HeaderMap;
use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider};
use url::{Host, Url};

use crate::config::{Config, SEE};
use crate::state;
use crate::system::lock;

/// How long one message may take, on any output.
pub const SEND_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest pause that a receiver may ask for.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub struct Webhook {
    agent: Agent,
    /// Without its user and password. The rest may be a secret too, so no message repeats it.
    url: Url,
    authorization: Option<String>,
    /// Until when the receiver has asked to be left alone.
    paused_until: Mutex<Instant>,
}

/// An HTTP client that goes where it is told: no proxy, and no redirect.
pub fn agent(roots: RootCerts, timeout: Duration) -> Agent {
    let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).build();
    let config = Agent::config_builder().tls_config(tls).proxy(None).max_redirects(0);
    let config = config.max_idle_connections(0).http_status_as_error(false);
    config.timeout_global(Some(timeout)).build().into()
}

pub fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Whether what is sent there is hidden from the network.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https"
        || match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        }
}

impl Webhook {
    pub fn new(config: &Config, url: &str) -> Result<Self> {
        let outputs = &config.outputs;
        let mut url = http_url(url)
            .ok_or_else(|| Error::invalid("webhook must be an http:// or https:// URL", SEE))?;
        let authorization = match &outputs.webhook_token_file {
            Some(path) => Some(format!("Bearer {}", state::read_token(&config.at(path))?)),
            None if url.username().is_empty() && url.password().is_none() => None,
            None => {
                let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
                let pair: Vec<u8> = percent_decode_str(&pair).collect();
                Some(format!("Basic {}", openssl::base64::encode_block(&pair)))
            }
        };
        let _ = (url.set_username(""), url.set_password(None));
        if authorization.is_some() && !is_private(&url) && !outputs.webhook_secret_in_clear {
            return Err(Error::invalid(
                "the webhook's token or password would cross the network in clear",
                "Use an https:// URL, with `webhook_ca` for a private authority. On a link that is \
                 encrypted by other means, set `webhook_secret_in_clear = true`.",
            ));
        }
        let roots = outputs.webhook_ca.as_ref().map(|path| authorities(&config.at(path)));
        let agent = agent(roots.transpose()?.unwrap_or(RootCerts::PlatformVerifier), SEND_TIMEOUT);
        Ok(Self { agent, url, authorization, paused_until: Mutex::new(Instant::now()) })
    }

    /// For the audit log: its origin, and a slow digest that shows a change in its secrets.
    pub fn description(&self, salt: &str) -> String {
        let (secrets, mut digest) = (format!("{} {:?}", self.url, self.authorization), [0; 4]);
        let hash = MessageDigest::sha256();
        openssl::pkcs5::pbkdf2_hmac(
            secrets.as_bytes(),
            salt.as_bytes(),
            100_000,
            hash,
            &mut digest,
        )
        .expect("OpenSSL has SHA-256");
        format!("{} ({})", self.url.origin().ascii_serialization(), hex::encode(digest))
    }

    pub fn pause_left(&self) -> Duration {
        lock(&self.paused_until).saturating_duration_since(Instant::now())
    }

    pub fn post(&self, body: &str) -> Result<()> {
        let mut request = self.agent.post(self.url.as_str()).content_type("application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let answer =
            request.send(body).map_err(|error| Error::unreachable(error.to_string(), ""))?;
        if answer.status().is_success() {
            return Ok(());
        }
        let mut why = format!("the receiver answered {}", answer.status());
        if let Some(pause) = retry_after(answer.headers()).map(|pause| pause.min(LONGEST_PAUSE)) {
            *lock(&self.paused_until) = Instant::now() + pause;
            why += &format!(", and asked for a pause of {} s", pause.as_secs());
        }
        match answer.status().as_u16() {
            400 | 413 | 422 => Err(Error::invalid(why, "")),
            _ => Err(Error::unreachable(why, "")),
        }
    }
}

/// A date is read against the receiver's own clock, if it gives that.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    match text("retry-after")?.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => {
            date("retry-after")?.duration_since(date("date").unwrap_or(SystemTime::now())).ok()
        }
    }
}

fn authorities(path: &Path) -> Result<RootCerts> {
    let (doing, cure) = (format!("no certificate in {}", path.display()), "Give a PEM file.");
    let pem = rimm_files::read_text(path).explain(&doing, cure)?;
    let items = ureq::tls::parse_pem(pem.as_bytes());
    let found = items.filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    let found: Vec<_> = found.collect();
    if found.is_empty() {
        Err(Error::invalid(doing, cure))
    } else {
        Ok(RootCerts::new_with_certs(&found))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tls_and_loopback_are_private() {
        let private = |url| is_private(&http_url(url).unwrap());
        for url in ["https://a.example", "http://LOCALHOST:1", "http://127.0.0.2", "http://[::1]"] {
            assert!(private(url), "{url}");
        }
        for url in ["http://localhost.example", "http://127.0.0.1@a.example", "http://192.0.2.1"] {
            assert!(!private(url), "{url}");
        }
    }

    #[test]
    fn a_pause_is_given_in_seconds_or_by_the_receivers_clock() {
        let pause = |value: &str| {
            let headers = [("retry-after", value), ("date", "Mon, 01 Jan 2001 00:00:00 GMT")];
            let headers =
                headers.map(|(name, text)| (name.parse().unwrap(), text.parse().unwrap()));
            retry_after(&HeaderMap::from_iter(headers)).map(|pause| pause.as_secs())
        };
        let values = ["7", "Mon, 01 Jan 2001 00:01:30 GMT", "-1", "soon"];
        assert_eq!(values.map(pause), [Some(7), Some(90), None, None]);
    }
}
