//! The HCM's socket protocol: one JSON object a line. See `docs/reference/hcm.md`.

use std::io;

use rimm_error::Error;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub const VERSION: u32 = 1;
pub(crate) const CURE: &str = "See the HCM protocol in the reference.";

pub fn unknown(op: &str) -> Error {
    Error::unsupported(format!("this HCM has no operation {op:?}"), CURE)
}

/// The server's first line.
#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub rimm_hcm: u32,
}

/// The answer to one request: `ok` or `error`, with the request's `id` if it had one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer<E> {
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub id: Value,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub ok: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<E>,
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A stream with its buffers outside any future, so that a cancelled call loses no byte.
pub struct Link {
    stream: Box<dyn Stream>,
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
}

impl Link {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Self { stream: Box::new(stream), incoming: Vec::new(), outgoing: Vec::new() }
    }

    /// Forgets what is buffered in both directions, for a protocol that can find its place again.
    pub fn discard(&mut self) {
        (self.incoming, self.outgoing) = Default::default();
    }

    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.outgoing.extend_from_slice(bytes);
        while !self.outgoing.is_empty() {
            match self.stream.write(&self.outgoing).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => self.outgoing.drain(..written),
            };
        }
        // A daemon has a link for each node, and large messages are rare.
        self.outgoing.shrink_to(4096);
        self.stream.flush().await
    }

    pub async fn send_json(&mut self, message: &impl Serialize) -> io::Result<()> {
        // A `Value` is written by the library's own code, which a development build optimises.
        let mut line = serde_json::to_value(message)?.to_string().into_bytes();
        line.push(b'\n');
        self.send(&line).await
    }

    /// Waits for more bytes.
    pub async fn fill(&mut self) -> io::Result<()> {
        self.incoming.reserve(4096);
        match self.stream.read_buf(&mut self.incoming).await? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
            _ => Ok(()),
        }
    }

    /// The next `length` bytes, left unread.
    pub async fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        while self.incoming.len() < length {
            self.fill().await?;
        }
        Ok(&self.incoming[..length])
    }

    pub async fn take(&mut self, length: usize) -> io::Result<Vec<u8>> {
        self.peek(length).await?;
        let rest = self.incoming.split_off(length);
        Ok(std::mem::replace(&mut self.incoming, rest))
    }

    /// The bytes before the next `end`, of which there may be at most `limit`.
    pub async fn until(&mut self, end: u8, limit: usize) -> io::Result<Vec<u8>> {
        let mut searched = 0;
        loop {
            let fresh = &self.incoming[searched..];
            if fresh.contains(&end) {
                let length = io::BufRead::skip_until(&mut &*fresh, end)?;
                let mut line = self.take(searched + length).await?;
                line.pop();
                return Ok(line);
            }
            searched = self.incoming.len();
            if searched > limit {
                return Err(io::Error::other(format!("a line is over the limit of {limit} bytes")));
            }
            self.fill().await?;
        }
    }

    /// Returns when the other side has gone. What it sends meanwhile is kept, up to `limit`.
    pub async fn closed(&mut self, limit: usize) {
        while self.incoming.len() <= limit {
            if self.fill().await.is_err() {
                return;
            }
        }
        std::future::pending().await
    }
}
