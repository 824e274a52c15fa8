//! The lines, through a program that holds them: a lab node's HCM, or a service of the BMC's.

use std::path::Path;
use std::time::Duration;

use rimm_error::{ErrorKind, Explain, Result};
use rimm_hcm::{Client, async_trait};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::UnixStream;

use crate::lines::{Levels, Lines};

const ANSWER_WITHIN: Duration = Duration::from_secs(60);
const CURE: &str = "Check the program that serves lines_socket.";

pub struct SocketLines(Client);

impl SocketLines {
    pub async fn connect(path: &Path) -> Result<Self> {
        let doing = format!("cannot reach the host's lines at {}", path.display());
        let stream =
            UnixStream::connect(path).await.explain_as(ErrorKind::Unreachable, &doing, CURE)?;
        Client::over(stream).await.explain(doing, CURE).map(Self)
    }

    async fn call<T: DeserializeOwned>(&mut self, op: &str) -> Result<T> {
        self.0.call(json!({ "op": op }), ANSWER_WITHIN).await.explain("the host's lines", CURE)
    }
}

#[async_trait]
impl Lines for SocketLines {
    async fn sense(&mut self) -> Result<Levels> {
        self.call("sense").await
    }

    async fn raise_smi(&mut self) -> Result<()> {
        self.call::<Value>("raise_smi").await.map(drop)
    }

    async fn press_reset(&mut self) -> Result<()> {
        self.call::<Value>("press_reset").await.map(drop)
    }
}
