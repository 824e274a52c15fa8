//! The HTTP API, the metrics and the status page.

mod alerts;
mod guard;
mod metrics;
mod page;
mod refusal;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use guard::Guard;
use refusal::Refusal;
use rimm_error::{Error, ErrorKind, Explain, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::config::Config;
use crate::daemon::{Shared, View, reload};
use crate::state;

type Daemon = State<Arc<Shared>>;
type Answer = Result<Json<Value>, Refusal>;

pub struct Server {
    /// How a client on this host reaches it.
    pub url: String,
    listener: TcpListener,
    guard: Guard,
}

impl Server {
    pub async fn bind(config: &Config) -> Result<Self> {
        let (doing, cure) =
            (format!("cannot listen on {}", config.api.listen), "Change `listen` under [api].");
        let listener = TcpListener::bind(config.api.listen).await.explain(&doing, cure)?;
        let mut address = listener.local_addr().explain(&doing, cure)?;
        match address {
            _ if !address.ip().is_unspecified() => {}
            SocketAddr::V4(_) => address.set_ip(std::net::Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => address.set_ip(std::net::Ipv6Addr::LOCALHOST.into()),
        }
        let guard = Guard::new(&config.api, &state::ensure_token(config)?);
        Ok(Self { url: format!("http://{address}"), listener, guard })
    }

    pub async fn serve(self, shared: Arc<Shared>) {
        let router = Router::new()
            .route("/api/status", get(status))
            .route("/api/alerts", get(alerts::list))
            .route("/api/alerts/{id}/acknowledge", post(acknowledge))
            .route("/api/audit", get(audit))
            .route("/api/nodes/{name}/history", get(history))
            .route("/api/nodes/{name}/enrol", post(enrol))
            .route("/api/reload", post(reload_now))
            .route("/metrics", get(metrics::serve))
            .route_layer(middleware::from_fn_with_state(self.guard, guard::admit))
            .merge(page::routes())
            .layer(middleware::map_response(guard::confine))
            .with_state(shared);
        if let Err(error) = axum::serve(self.listener, router).await {
            tracing::error!("the API has stopped: {error}");
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    limit: Option<u32>,
}

impl Listing {
    fn limit(&self) -> u32 {
        self.limit.unwrap_or(alerts::DEFAULT_LIMIT).min(alerts::LARGEST_LIMIT)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Change {
    actor: String,
    note: String,
    resolve: bool,
}

impl Change {
    fn actor(given: &Option<Json<Self>>) -> String {
        let actor = given.as_ref().map(|change| change.actor.trim()).filter(|a| !a.is_empty());
        crate::text::plain(actor.unwrap_or("API"))
    }
}

async fn status(State(shared): Daemon, Query(view): Query<View>) -> impl IntoResponse {
    Json(shared.status(&view))
}

async fn audit(State(shared): Daemon, Query(listing): Query<Listing>) -> Answer {
    Ok(Json(json!({ "audit": shared.oracle.audit_log(listing.limit()).await? })))
}

async fn history(
    State(shared): Daemon,
    Path(name): Path<String>,
    Query(listing): Query<Listing>,
) -> Answer {
    shared.loaded().config.node(&name).map_err(|error| Refusal(StatusCode::NOT_FOUND, error))?;
    Ok(Json(json!({ "history": shared.oracle.history(&name, listing.limit()).await? })))
}

async fn acknowledge(
    State(shared): Daemon,
    Path(id): Path<i64>,
    change: Option<Json<Change>>,
) -> Answer {
    let (actor, sinks) = (Change::actor(&change), shared.loaded().config.outputs.names());
    let Json(change) = change.unwrap_or_default();
    let alert = shared.oracle.acknowledge(id, &actor, &change.note, change.resolve, &sinks).await?;
    shared.new_message.send_replace(());
    let alert = alert.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, crate::client::no_alert(id)))?;
    Ok(Json(json!(alert)))
}

async fn enrol(
    State(shared): Daemon,
    Path(name): Path<String>,
    change: Option<Json<Change>>,
) -> Answer {
    let node = shared.node(&name).ok_or_else(|| {
        let error = Error::not_found(
            format!("this daemon does not own {name:?}"),
            "`rimm status` shows which does.",
        );
        Refusal(StatusCode::NOT_FOUND, error)
    })?;
    shared.oracle.audit(&Change::actor(&change), "enrolment requested", &name, "").await?;
    node.requests.enrol();
    Ok(Json(json!({ "requested": name })))
}

async fn reload_now(State(shared): Daemon, change: Option<Json<Change>>) -> Answer {
    // In a task of its own, so that a client that hangs up cannot stop it between audit and effect.
    let task = tokio::spawn(async move { reload(&shared, &Change::actor(&change)).await });
    let reloaded = task.await.explain_as(ErrorKind::Internal, "the reload failed", "")?;
    let warnings = reloaded.map_err(|error| Refusal(StatusCode::UNPROCESSABLE_ENTITY, error))?;
    Ok(Json(json!({ "warnings": warnings })))
}
