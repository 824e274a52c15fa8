//! Answers the hosted Inspector when it asks for the pages and CPUs of a capture.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use rimm_capture::{Capture, Cpu, Page};
use rimm_error::{Error, Result};

const CAPTURED_PAGE: u8 = 32;
const CAPTURED_CPUS: u8 = 33;
const NOT_RAM: u8 = 255;

const NO_KERNEL: &str = "no CPU of the guest runs a 64-bit kernel";

/// Why a page could not be read. The Inspector was told that it is lacking, so its Result is void.
#[derive(Clone, Default)]
pub struct Failure(Arc<Mutex<Option<Error>>>);

impl Failure {
    fn set(&self, error: Option<Error>) {
        *self.0.lock().expect("nothing panics under this lock") = error;
    }

    pub fn check(&self) -> Result<()> {
        self.0.lock().expect("nothing panics under this lock").clone().map_or(Ok(()), Err)
    }
}

/// Serves until the Inspector closes the socket that this returns.
pub fn start(capture: Arc<dyn Capture>, cpus: Vec<Cpu>) -> io::Result<(UnixStream, Failure)> {
    let ((ours, theirs), failure) = (UnixStream::pair()?, Failure::default());
    let mut server = Server { capture, cpus, has_told_cpus: false, failure: failure.clone() };
    std::thread::Builder::new().name("pages".into()).spawn(move || server.serve(ours))?;
    Ok((theirs, failure))
}

struct Server {
    capture: Arc<dyn Capture>,
    cpus: Vec<Cpu>,
    has_told_cpus: bool,
    failure: Failure,
}

impl Server {
    fn serve(&mut self, mut line: UnixStream) -> io::Result<()> {
        loop {
            let mut request = [0; 13];
            line.read_exact(&mut request)?;
            let [_, _, _, _, operation, address @ ..] = request;
            let (operation, body) = match operation {
                CAPTURED_CPUS => (operation, self.changed_cpus()),
                _ => match self.page(u64::from_le_bytes(address)) {
                    Page::Held(bytes) => (CAPTURED_PAGE, bytes),
                    Page::Lacking => (CAPTURED_PAGE, Vec::new()),
                    Page::NotRam => (NOT_RAM, Vec::new()),
                },
            };
            line.write_all(
                &[&(body.len() as u32).to_le_bytes()[..], &[operation], &body].concat(),
            )?;
        }
    }

    fn page(&self, address: u64) -> Page {
        self.failure.check().and_then(|()| self.capture.page(address)).unwrap_or_else(|error| {
            self.failure.set(Some(error));
            Page::Lacking
        })
    }

    /// Asked before each SMI. Any answer but an empty one makes the Inspector forget its pages.
    fn changed_cpus(&mut self) -> Vec<u8> {
        if std::mem::replace(&mut self.has_told_cpus, true) {
            if !self.capture.is_live() {
                return Vec::new();
            }
            let outcome = self.read_cpus();
            self.failure.set(outcome.err());
        }
        self.cpus.iter().flat_map(Cpu::to_bytes).collect()
    }

    fn read_cpus(&mut self) -> Result<()> {
        let cpus = self.capture.cpus()?;
        if cpus.len() != self.cpus.len() {
            let cause = "a CPU of the guest has been plugged in or out";
            return Err(Error::unreachable(cause, "Connect to the guest again."));
        }
        if !cpus.iter().any(Cpu::is_started) {
            return Err(Error::unreachable(NO_KERNEL, "Wait until it has booted."));
        }
        self.cpus = cpus;
        Ok(())
    }
}
