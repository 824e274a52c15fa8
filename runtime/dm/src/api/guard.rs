//! Decides which requests are allowed. All need the token, except for the metrics when they are
//! read directly on a loopback address and by a loopback name. The metrics hold nothing of a
//! kernel.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use openssl::sha::sha256;
use rimm_error::Error;

use super::refusal::Refusal;
use crate::config::Api;

const PROXIED: [&str; 4] = ["forwarded", "via", "x-forwarded-for", "x-real-ip"];

#[derive(Clone)]
pub struct Guard {
    token_digest: [u8; 32],
    open_metrics: bool,
}

impl Guard {
    pub fn new(api: &Api, token: &str) -> Self {
        let open_metrics = api.listen.ip().is_loopback() && !api.token_for_reads;
        Self { token_digest: sha256(token.as_bytes()), open_metrics }
    }

    fn allows(&self, method: &Method, path: &str, headers: &HeaderMap) -> bool {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
        // A web page that points its own name at 127.0.0.1 still sends that name.
        let local = text(header::HOST).parse::<Authority>().is_ok_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']);
            host.eq_ignore_ascii_case("localhost")
                || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        });
        let bearer = text(header::AUTHORIZATION).split_once(' ').is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer")
                && openssl::memcmp::eq(&sha256(token.trim().as_bytes()), &self.token_digest)
        });
        let proxied = PROXIED.iter().any(|name| headers.contains_key(*name));
        let scrape = path == "/metrics" && matches!(*method, Method::GET | Method::HEAD);
        bearer || self.open_metrics && scrape && local && !proxied
    }
}

pub(super) async fn admit(
    State(guard): State<Guard>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    if guard.allows(request.method(), request.uri().path(), request.headers()) {
        return Ok(next.run(request).await);
    }
    let cure = "It is in `token_file`, or the state folder's `token`. Give `rimm` that file with \
         --token-file, or send `Authorization: Bearer TOKEN`.";
    Err(Refusal(StatusCode::UNAUTHORIZED, Error::denied("this needs the daemon's token", cure)))
}

/// Even if a title did become markup, it could run nothing and load nothing.
pub async fn confine(mut response: Response) -> Response {
    let policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                  img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(listen: &str, method: Method, host: &str, authorization: &str) -> bool {
        let guard =
            Guard::new(&Api { listen: listen.parse().unwrap(), ..Api::default() }, "secret");
        let headers = [(header::HOST, host), (header::AUTHORIZATION, authorization)];
        let headers = headers.into_iter().map(|(k, v)| (k, v.parse().unwrap())).collect();
        assert!(!authorization.is_empty() || !guard.allows(&method, "/api/alerts", &headers));
        guard.allows(&method, "/metrics", &headers)
    }

    #[test]
    fn only_a_local_scrape_needs_no_token() {
        for host in ["localhost:9470", "127.0.0.1", "[::1]:9470"] {
            assert!(allows("127.0.0.1:1", Method::GET, host, ""));
            assert!(!allows("127.0.0.1:1", Method::POST, host, ""));
            assert!(!allows("0.0.0.0:1", Method::GET, host, ""));
        }
        assert!(!allows("127.0.0.1:1", Method::GET, "localhost.example", ""));
    }

    #[test]
    fn only_the_whole_token_is_taken() {
        assert!(allows("0.0.0.0:1", Method::POST, "any.example", "bearer secret"));
        for wrong in ["Bearer ", "Bearer secre", "Bearer secret1", "Basic secret", "secret"] {
            assert!(!allows("0.0.0.0:1", Method::POST, "any.example", wrong));
        }
    }
}
