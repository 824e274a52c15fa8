//! Signs with a token's key, on a thread of its own, so that a token that hangs is only an error.

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::time::{Duration, Instant};

use cryptoki::mechanism::Mechanism;
use cryptoki::object::ObjectHandle;
use cryptoki::session::Session;
use rimm_error::{Error, Explain, Result};

use crate::login::{failed, log_in};
use crate::objects::private_key;
use crate::uri::Uri;

const ANSWER_WITHIN: Duration = Duration::from_secs(20);
const MAX_WAITING: usize = 1024;

enum Request {
    Sign {
        digest: [u8; 32],
        asked: Instant,
        answer: Sender<Result<Vec<u8>>>,
    },
    /// The sender is dropped once the session is closed.
    Close(Sender<()>),
}

pub struct TokenKey {
    uri: Uri,
    requests: SyncSender<Request>,
}

/// Signs in the `open` session, or else in a new one: the token may have been away meanwhile.
fn sign(uri: &Uri, open: &mut Option<(Session, ObjectHandle)>, digest: &[u8]) -> Result<Vec<u8>> {
    let attempt =
        |(session, key): &(Session, ObjectHandle)| session.sign(&Mechanism::Ecdsa, *key, digest);
    if let Some(Ok(signature)) = open.as_ref().map(attempt) {
        return Ok(signature);
    }
    *open = None;
    let session = log_in(uri, false)?;
    let key = private_key(&session, uri)?;
    attempt(open.insert((session, key))).map_err(failed(format!("cannot sign with {uri}")))
}

fn serve(uri: &Uri, requests: Receiver<Request>) {
    let mut open = None;
    for request in requests {
        match request {
            Request::Sign { asked, .. } if asked.elapsed() > ANSWER_WITHIN => {}
            Request::Sign { digest, answer, .. } => {
                drop(answer.send(sign(uri, &mut open, &digest)))
            }
            Request::Close(_closed) => drop(open.take()),
        }
    }
}

impl TokenKey {
    /// The token is first asked when there is something to sign.
    pub fn new(uri: Uri) -> Result<Self> {
        let (requests, incoming) = mpsc::sync_channel(MAX_WAITING);
        let own = uri.clone();
        let thread = std::thread::Builder::new().name("token".into());
        thread.spawn(move || serve(&own, incoming)).explain("cannot start a thread", "")?;
        Ok(Self { uri, requests })
    }

    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    /// The ECDSA signature of a SHA-256 digest: `r`, and then `s`. It blocks for a bounded time.
    pub fn sign(&self, digest: [u8; 32]) -> Result<Vec<u8>> {
        let (answer, signature) = mpsc::channel();
        // A request that does not fit is dropped, and with it the sender of its answer.
        let _ = self.requests.try_send(Request::Sign { digest, asked: Instant::now(), answer });
        signature.recv_timeout(ANSWER_WITHIN).unwrap_or_else(|_| {
            let cause = format!("{} gave no signature in {} s", self.uri, ANSWER_WITHIN.as_secs());
            Err(Error::tool(cause, "Check the token, and the line to it."))
        })
    }
}

/// A process must not exit while the module is at work, as the module's own clean-up then runs.
impl Drop for TokenKey {
    fn drop(&mut self) {
        let (closed, wait) = mpsc::channel();
        let _ = self.requests.try_send(Request::Close(closed));
        let _ = wait.recv_timeout(ANSWER_WITHIN);
    }
}
