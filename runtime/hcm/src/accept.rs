//! The accept loop of every server.

use std::io;
use std::time::Duration;

/// How long to wait after a failure, such as a lack of file descriptors.
const PAUSE: Duration = Duration::from_millis(100);

/// Gives each connection from `accept` to `serve`, in a task of its own. It never returns.
pub async fn accept_forever<C, A, S>(mut accept: impl FnMut() -> A, mut serve: impl FnMut(C) -> S)
where
    A: Future<Output = io::Result<C>>,
    S: Future<Output = ()> + Send + 'static,
{
    loop {
        match accept().await {
            Ok(connection) => drop(tokio::spawn(serve(connection))),
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    }
}
