//! The lines to an in-band agent: a serial port, or a command such as `ssh`.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use rimm_error::{ErrorKind, Explain, Result};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::in_band::Connector;
use crate::protocol::Stream;

/// A terminal device. Its speed is left as it is.
pub struct Serial(pub PathBuf);

fn make_raw(port: &File) -> io::Result<()> {
    // SAFETY: termios is plain data, and each call gets an open descriptor and a valid pointer.
    let done = unsafe {
        let mut mode = std::mem::zeroed();
        libc::tcgetattr(port.as_raw_fd(), &mut mode) == 0 && {
            libc::cfmakeraw(&mut mode);
            mode.c_cflag |= libc::CLOCAL | libc::CREAD;
            mode.c_iflag &= !libc::IXOFF;
            libc::tcsetattr(port.as_raw_fd(), libc::TCSANOW, &mode) == 0
        }
    };
    if done { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl Connector for Serial {
    fn connect(&mut self) -> Result<Box<dyn Stream>> {
        let open = || -> io::Result<Box<dyn Stream>> {
            let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
            let port = File::options().read(true).write(true).custom_flags(flags).open(&self.0)?;
            make_raw(&port)?;
            let reader = pipe::Receiver::from_file_unchecked(port.try_clone()?)?;
            Ok(Box::new(tokio::io::join(reader, pipe::Sender::from_file_unchecked(port)?)))
        };
        let cure = "Name a serial port that you may read and write.";
        open().explain(format!("cannot use {}", self.0.display()), cure)
    }
}

/// A command with the agent on its standard input and output. It is run again when the line breaks.
pub struct Piped {
    program: OsString,
    arguments: Vec<OsString>,
    running: Option<Child>,
}

impl Piped {
    pub fn new(program: OsString, arguments: Vec<OsString>) -> Self {
        Self { program, arguments, running: None }
    }
}

impl Connector for Piped {
    fn connect(&mut self) -> Result<Box<dyn Stream>> {
        self.running = None;
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let child = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().explain_as(
            ErrorKind::Tool,
            format!("cannot run {}", self.program.display()),
            "Give a command that reaches the agent, such as: ssh root@HOST rimm-agent",
        )?;
        let child = self.running.insert(child);
        let pipes = (child.stdout.take(), child.stdin.take(), child.stderr.take());
        let (Some(reader), Some(writer), Some(complaints)) = pipes else {
            unreachable!("asked for pipes")
        };
        tokio::spawn(relay(complaints));
        Ok(Box::new(tokio::io::join(reader, writer)))
    }
}

/// Logs the first of what the command says. The node can write there too, so it is escaped.
async fn relay(complaints: tokio::process::ChildStderr) {
    let mut link = crate::protocol::Link::new(tokio::io::join(complaints, tokio::io::sink()));
    for _ in 0..20 {
        let Ok(line) = link.until(b'\n', 1024).await else { return };
        tracing::warn!("the agent's command says: {}", line.trim_ascii().escape_ascii());
    }
}
