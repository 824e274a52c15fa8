//! Keeps track of the response commands, so that a daemon that stops can wait for them.

use std::time::Duration;

use rimm_error::{Error, Result};
use tokio::sync::watch;

/// Each command that is running or queued holds a receiver, on which it is told to stop.
#[derive(Default)]
pub struct Commands(pub watch::Sender<()>);

impl Commands {
    /// Gives them time to finish, and stops those that do not.
    pub async fn finish(&self, grace: Duration) -> Result<()> {
        if tokio::time::timeout(grace, self.0.closed()).await.is_ok() {
            return Ok(());
        }
        let left = self.0.receiver_count();
        self.0.send_replace(());
        self.0.closed().await;
        Err(Error::tool(format!("{left} response commands were stopped or never started"), ""))
    }
}
