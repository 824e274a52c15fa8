//! An error as the API sends it: a status, and the error in JSON.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rimm_error::Error;
use serde_json::json;

pub struct Refusal(pub StatusCode, pub Error);

/// What fails with no status of its own is the Oracle.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}
