//! The hosted Inspector as a node: a child process over a snapshot, a dump or a running guest.

use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rimm_capture::{Capture, Dump, Guest, GuestAddress, Layout};
use rimm_error::{Error, ErrorKind, Explain, Result};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::page_server::{self, Failure};
use crate::protocol::Link;
use crate::snapshot::{Cpu, Header, may_be_snapshot};
use crate::{Hcm, Likeness, Reply, State, Status, Transport, check_frame};

const CURE: &str = "Check the snapshot, and build the hosted Inspector again.";
const ANSWER_WITHIN: Duration = Duration::from_secs(60);
const MAX_REPLY: usize = 64 << 20;
/// Reads and writes are cut to this size.
const CHUNK: usize = 32 << 10;

/// The hosted Inspector's operations, as `docs/reference/wire.md` numbers them.
pub mod operation {
    pub const KEY: u8 = 0;
    pub const SMI: u8 = 1;
    pub const READ: u8 = 2;
    pub const WRITE: u8 = 3;
    pub const GET_CPU: u8 = 4;
    pub const SET_CPU: u8 = 5;
    pub const EVICT: u8 = 6;
    pub const COMPARE: u8 = 7;
    pub const SMI_TIME: u8 = 8;
    pub const USE_WORKERS: u8 = 9;
    pub const USE_TWIN: u8 = 10;
    pub const FIND_PAUSES: u8 = 11;
    pub const FAULT: u8 = 12;
    pub const CHANGE_CORES: u8 = 13;
}

/// How a primitive is made to misbehave, to test that nothing takes it for a measurement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    None,
    /// Each Task reports success at once.
    Nothing,
    /// Each Task reports success half way through its work.
    Half,
}

/// What the hosted Inspector measures.
enum Subject {
    Snapshot(PathBuf),
    Dump(Arc<Dump>),
    Guest(Arc<Guest>),
}

async fn cpus_of(capture: Arc<dyn Capture>) -> Result<Vec<Cpu>> {
    let read = tokio::task::spawn_blocking(move || capture.cpus()).await;
    read.explain_as(ErrorKind::Internal, "cannot read the CPUs", "")?
}

/// Gives `command` a socket of its own, on which the capture is served.
async fn serve(capture: Arc<dyn Capture>, command: &mut Command) -> Result<Failure> {
    let cpus = cpus_of(capture.clone()).await?;
    let (socket, failure) = page_server::start(capture, cpus).explain("cannot serve pages", "")?;
    command.arg("--capture").arg(socket.as_raw_fd().to_string());
    // SAFETY: `fcntl` may be called between fork and exec, and the closure owns the socket.
    unsafe {
        command.pre_exec(move || match libc::fcntl(socket.as_raw_fd(), libc::F_SETFD, 0) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        });
    }
    Ok(failure)
}

struct Process {
    child: Child,
    link: Link,
    /// Replies not yet read. More than one means that a call was cancelled.
    owed: usize,
    smis: u64,
    failure: Failure,
}

impl Process {
    async fn start(
        program: &Path,
        subject: &Subject,
        options: &[String],
    ) -> Result<(Self, Vec<u8>)> {
        let mut command = Command::new(program);
        let failure = match subject {
            Subject::Snapshot(file) => {
                command.arg("--snapshot").arg(file);
                Failure::default()
            }
            Subject::Dump(dump) => serve(dump.clone(), &mut command).await?,
            Subject::Guest(guest) => serve(guest.clone(), &mut command).await?,
        };
        let mut child = command
            .args(options)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .explain_as(ErrorKind::Tool, format!("cannot start {}", program.display()), CURE)?;
        let pipes = tokio::io::join(
            child.stdout.take().expect("asked for a pipe"),
            child.stdin.take().expect("asked for a pipe"),
        );
        let mut process = Self { child, link: Link::new(pipes), owed: 1, smis: 0, failure };
        let key = process.round_trip(operation::KEY, &[]).await?;
        Ok((process, key))
    }

    async fn last_reply(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.link.send(request).await?;
        loop {
            let length = u32::from_le_bytes(self.link.peek(4).await?.as_chunks().0[0]) as usize;
            if length > MAX_REPLY {
                return Err(io::Error::other("its reply is too long"));
            }
            let reply = self.link.take(5 + length).await?;
            self.owed -= 1;
            if self.owed == 0 {
                return Ok(reply);
            }
        }
    }

    async fn round_trip(&mut self, operation: u8, request: &[u8]) -> Result<Vec<u8>> {
        let mut reply = timeout(ANSWER_WITHIN, self.last_reply(request))
            .await
            .explain_as(ErrorKind::Tool, "the hosted Inspector does not answer", CURE)?
            .explain_as(ErrorKind::Tool, "the hosted Inspector has stopped", CURE)?;
        if reply[4] != operation {
            let message = String::from_utf8_lossy(&reply[5..]);
            return Err(Error::tool(format!("the hosted Inspector says: {message}"), ""));
        }
        reply.drain(..5);
        Ok(reply)
    }

    async fn call(&mut self, operation: u8, head: &[u8], tail: &[u8]) -> Result<Vec<u8>> {
        let length = ((head.len() + tail.len()) as u32).to_le_bytes();
        self.owed += 1;
        self.round_trip(operation, &[&length[..], &[operation], head, tail].concat()).await
    }
}

/// Reads and changes the hosted Inspector's copy of the machine. The file stays as it is.
#[derive(Clone)]
pub struct HostedHandle(Arc<Mutex<Process>>);

impl HostedHandle {
    /// Any operation of `docs/reference/wire.md`, whose body is `head` and then `tail`.
    pub async fn call(&self, operation: u8, head: &[u8], tail: &[u8]) -> Result<Vec<u8>> {
        self.0.lock().await.call(operation, head, tail).await
    }

    pub async fn read(&self, physical: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for done in (0..length).step_by(CHUNK) {
            let at = physical.wrapping_add(done as u64).to_le_bytes();
            let part = (CHUNK.min(length - done) as u32).to_le_bytes();
            bytes.extend(self.call(operation::READ, &at, &part).await?);
        }
        Ok(bytes)
    }

    pub async fn write(&self, physical: u64, bytes: &[u8]) -> Result<()> {
        for (n, part) in bytes.chunks(CHUNK).enumerate() {
            let at = physical.wrapping_add((n * CHUNK) as u64).to_le_bytes();
            self.call(operation::WRITE, &at, part).await?;
        }
        Ok(())
    }

    pub async fn cpu(&self, cpu: u32) -> Result<Cpu> {
        let record = self.call(operation::GET_CPU, &cpu.to_le_bytes(), &[]).await?;
        Cpu::parse(&record).ok_or_else(|| Error::tool("the CPU record is malformed", CURE))
    }

    pub async fn set_cpu(&self, cpu: u32, state: &Cpu) -> Result<()> {
        self.call(operation::SET_CPU, &cpu.to_le_bytes(), &state.to_bytes()).await.map(drop)
    }

    /// Gives `fault` to one primitive, such as `rimm/walk`, or with `""` to all. It replaces the last.
    pub async fn fault(&self, fault: Fault, primitive: &str) -> Result<()> {
        self.call(operation::FAULT, &[fault as u8], primitive.as_bytes()).await.map(drop)
    }

    /// The process's id, while it runs.
    pub async fn pid(&self) -> Option<u32> {
        self.0.lock().await.child.id()
    }
}

/// A hosted Inspector. The process ends when this and its handles are dropped.
pub struct Hosted {
    handle: HostedHandle,
    program: PathBuf,
    subject: Subject,
    options: Vec<String>,
    key: Vec<u8>,
    boot_id: u128,
}

impl Hosted {
    /// Measures a snapshot or a dump. `root_key` is the operator's public root key, as an
    /// uncompressed point.
    pub async fn start(program: &Path, snapshot: &Path, root_key: &[u8]) -> Result<Hosted> {
        Self::start_with(program, snapshot, root_key, &[]).await
    }

    /// With more options of the program, such as `--workers`.
    pub async fn start_with(
        program: &Path,
        snapshot: &Path,
        root_key: &[u8],
        more: &[&str],
    ) -> Result<Hosted> {
        if !may_be_snapshot(snapshot) {
            return Self::of_dump(program, snapshot, None, root_key).await;
        }
        let boot_id = u128::from_be_bytes(Header::read(snapshot)?.boot_id);
        let hosted =
            Self::over(program, Subject::Snapshot(snapshot.into()), root_key, more).await?;
        Ok(Self { boot_id, ..hosted })
    }

    /// Measures a dump, which is a raw image if it has a `layout`.
    pub async fn of_dump(
        program: &Path,
        file: &Path,
        layout: Option<Layout>,
        root_key: &[u8],
    ) -> Result<Hosted> {
        if layout.is_some() && file.exists() && may_be_snapshot(file) {
            let cause = format!("{} is a snapshot, which gives its layout", file.display());
            return Err(Error::invalid(cause, "Give a layout only for a raw image."));
        }
        Self::over(program, Subject::Dump(Arc::new(Dump::open(file, layout)?)), root_key, &[]).await
    }

    /// Measures a running QEMU guest.
    pub async fn of_guest(program: &Path, guest: GuestAddress, root_key: &[u8]) -> Result<Hosted> {
        Self::over(program, Subject::Guest(Arc::new(Guest::new(guest))), root_key, &[]).await
    }

    /// Nothing tells the boots of a dump or a guest apart until its kernel has been found.
    async fn over(
        program: &Path,
        subject: Subject,
        root_key: &[u8],
        more: &[&str],
    ) -> Result<Hosted> {
        let mut options = vec!["--root-key".into(), hex::encode(root_key)];
        options.extend(Likeness::from_environment()?.hosted_options());
        options.extend(more.iter().map(ToString::to_string));
        let (process, key) = Process::start(program, &subject, &options).await?;
        Ok(Self {
            handle: HostedHandle(Arc::new(Mutex::new(process))),
            program: program.into(),
            subject,
            options,
            key,
            boot_id: 0,
        })
    }

    pub fn handle(&self) -> HostedHandle {
        self.handle.clone()
    }
}

#[async_trait]
impl Hcm for Hosted {
    async fn status(&mut self) -> Result<Status> {
        let (transport, has_booted) = match &self.subject {
            Subject::Snapshot(_) => (Transport::Hosted, true),
            Subject::Dump(_) => (Transport::Dump, true),
            Subject::Guest(guest) => {
                (Transport::Hypervisor, cpus_of(guest.clone()).await?.iter().any(Cpu::is_started))
            }
        };
        let state = match self.handle.0.lock().await.child.try_wait() {
            Ok(Some(end)) => State::failed(format!("the hosted Inspector ended ({end})")),
            _ if !has_booted => State::Booting,
            _ => State::Ready { key: self.key.clone() },
        };
        Ok(Status {
            boot_id: format!("{:032x}", self.boot_id),
            state,
            transport,
            emulated: false,
            alerts: Vec::new(),
        })
    }

    async fn exchange(&mut self, frame: &[u8]) -> Result<Reply> {
        check_frame(frame)?;
        let mut process = self.handle.0.lock().await;
        process.smis += 1;
        let frame = process.call(operation::SMI, frame, &[]).await?;
        process.failure.check()?;
        Ok(Reply { frame, smis_raised: process.smis })
    }

    /// The gold image is the snapshot: a new process starts, with a new key and no changes.
    async fn reset(&mut self) -> Result<()> {
        if matches!(self.subject, Subject::Guest(_)) {
            let cause = "a guest that is read through its hypervisor has no gold image here";
            return Err(Error::unsupported(cause, "Restore it with the hypervisor's own tools."));
        }
        let (process, key) = Process::start(&self.program, &self.subject, &self.options).await?;
        *self.handle.0.lock().await = process;
        self.key = key;
        self.boot_id = self.boot_id.wrapping_add(1);
        Ok(())
    }

    fn dump(&self) -> Option<Arc<Dump>> {
        if let Subject::Dump(dump) = &self.subject { Some(dump.clone()) } else { None }
    }
}
