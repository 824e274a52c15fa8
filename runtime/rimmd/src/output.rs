//! All that `rimmd` prints. No text from a pack, a node or a file name can forge a line here.
//!
//! A failed write to standard output is remembered, and [`delivered`] reports it. `main` asks
//! after every verb. A verb asks for itself before it does what depends on having been heard.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use rimm_dm::text::plain;
use rimm_error::{Error, Result};

static FAILURE: OnceLock<io::Error> = OnceLock::new();

/// Like `println!`, but always one line: control characters are shown, and not obeyed.
macro_rules! say {
    ($($format:tt)*) => { $crate::output::lines(rimm_dm::text::plain(&format!($($format)*))) };
}

/// The same, on standard error.
macro_rules! note {
    ($($format:tt)*) => { $crate::output::to_stderr(&rimm_dm::text::plain(&format!($($format)*))) };
}

/// Prints text that is safe already: JSON, or a table from `rimm_dm::text::table`.
pub fn lines(text: impl Display) {
    bytes(format!("{text}\n").as_bytes());
}

/// Prints the one document of `--json`.
pub fn document(value: impl serde::Serialize) {
    lines(format_args!("{:#}", serde_json::json!(value)));
}

/// Relays another program's output as it is.
pub fn bytes(content: &[u8]) {
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(content).and_then(|()| stdout.flush()) {
        FAILURE.get_or_init(|| error);
    }
}

/// Fails if anything that was printed did not reach standard output.
pub fn delivered() -> Result<()> {
    FAILURE.get().map_or(Ok(()), |error| Err(undelivered(error)))
}

pub fn undelivered(error: &io::Error) -> Error {
    Error::io(
        format!("cannot write to standard output: {error}"),
        "Make room on the disk, or keep the pipe open, and run the command again.",
    )
}

/// There is nowhere to report a failure of this.
pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

pub fn error(error: &Error) {
    to_stderr(&format!("error: {}", quoted(&error.cause)));
    if !error.cure.is_empty() {
        to_stderr(&format!("help: {}", quoted(&error.cure)));
    }
}

/// A message that may span lines. A bar marks each further line as a part of the first.
fn quoted(text: &str) -> String {
    text.trim_end_matches('\n').split('\n').map(plain).collect::<Vec<_>>().join("\n  | ")
}

/// The log's writer, which is given one whole event at a time.
pub struct Log;

impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        to_stderr(&quoted(&String::from_utf8_lossy(event)));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A transport's name at the start of a sentence, as in "In-band".
pub fn way(transport: impl serde::Serialize) -> String {
    let mut name = serde_json::json!(transport).as_str().unwrap_or_default().replace('_', "-");
    name.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    name
}
