//! Talks to a running daemon, for the command line.

use std::path::Path;
use std::time::Duration;

use rimm_error::{Error, ErrorKind, Explain, RemoteError, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::tls::RootCerts;

use crate::config::Config;
use crate::{outputs, state};

/// A reload may run the compiler.
const TIMEOUT: Duration = Duration::from_secs(600);
const LARGEST_ANSWER: u64 = 1 << 30;

pub struct Client {
    url: String,
    token: Option<String>,
}

pub fn no_alert(id: i64) -> Error {
    Error::not_found(format!("there is no open alert {id}"), "`rimm alerts` shows the open ones.")
}

impl Client {
    /// The daemon that runs on this config, if one does.
    pub fn of(config: &Config) -> Result<Option<Self>> {
        let Some(url) = state::running(config)? else { return Ok(None) };
        Ok(Some(Self { url, token: Some(state::token(config)?) }))
    }

    pub fn at(url: &str, token_file: Option<&Path>) -> Result<Self> {
        let parsed = outputs::http_url(url).ok_or_else(|| {
            Error::invalid("--url is not an http:// or https:// URL", "Give the daemon's address.")
        })?;
        if !parsed.username().is_empty() || parsed.password().is_some() {
            let cure = "The daemon takes only its token: give that with --token-file.";
            return Err(Error::invalid("--url has a user or a password in it", cure));
        }
        if token_file.is_some() && !outputs::is_private(&parsed) {
            return Err(Error::invalid(
                format!("the token would cross the network in clear to {parsed}"),
                "Put a TLS proxy in front of the daemon and use https://, or forward its port with SSH.",
            ));
        }
        let token = token_file.map(state::read_token).transpose()?;
        Ok(Self { url: parsed.as_str().trim_end_matches('/').into(), token })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        let request = Self::agent().get(format!("{}{path}", self.url));
        self.answer(self.authorised(request).query_pairs(query.iter().copied()).call())
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T> {
        let request = Self::agent().post(format!("{}{path}", self.url));
        self.answer(
            self.authorised(request).content_type("application/json").send(body.to_string()),
        )
    }

    fn agent() -> ureq::Agent {
        outputs::agent(RootCerts::PlatformVerifier, TIMEOUT)
    }

    fn authorised<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        let request = request.config().timeout_connect(Some(Duration::from_secs(10))).build();
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }

    fn answer<T: DeserializeOwned>(
        &self,
        response: Result<ureq::http::Response<ureq::Body>, ureq::Error>,
    ) -> Result<T> {
        let (doing, cure) = (
            format!("no daemon answers at {}", self.url),
            "Check that `rimmd run` is running there.",
        );
        let mut response = response.explain_as(ErrorKind::Unreachable, &doing, cure)?;
        let body = response.body_mut().with_config().limit(LARGEST_ANSWER).read_to_vec();
        let mut document: Value =
            serde_json::from_slice(&body.explain_as(ErrorKind::Unreachable, &doing, cure)?)
                .explain_as(ErrorKind::Unreachable, &doing, cure)?;
        match document.get_mut("error").map(Value::take) {
            Some(error) => {
                let error = serde_json::from_value::<RemoteError>(error);
                Err(error
                    .explain_as(ErrorKind::Unreachable, &doing, cure)?
                    .or_kind(ErrorKind::Invalid))
            }
            None => {
                serde_json::from_value(document).explain_as(ErrorKind::Unreachable, &doing, cure)
            }
        }
    }
}
