//! A running QEMU guest, read through its monitor.
//!
//! The guest is never stopped, and nothing is written to it. So it runs on unharmed however this
//! process ends.

pub mod memory;
mod monitor;
pub mod registers;

use std::ops::Range;
use std::sync::Mutex;

pub use monitor::GuestAddress;
use monitor::Monitor;
use registers::parse_registers;
use rimm_error::{Error, Result};

use crate::capture::{Capture, PAGE, Page};
use crate::cpu::Cpu;

const CURE: &str = "Only x86-64 guests can be scanned. Use QEMU 7.2 or later.";

struct Connection {
    monitor: Monitor,
    ram: Vec<Range<u64>>,
}

impl Connection {
    fn is_ram(&self, address: u64) -> bool {
        let holds =
            |ram: &Range<u64>| ram.start <= address && address.saturating_add(PAGE) <= ram.end;
        self.ram.iter().any(holds)
    }

    fn page(&mut self, address: u64) -> Result<Page> {
        // Memory may have been plugged in since the map was read.
        if !self.is_ram(address) {
            self.ram = memory::parse_ram(&self.monitor.ask("info mtree -f")?);
        }
        if self.ram.is_empty() {
            return Err(Error::tool("cannot read this QEMU's map of memory", CURE));
        }
        if !self.is_ram(address) {
            return Ok(Page::NotRam);
        }
        let listing = self.monitor.ask(&format!("xp /{}gx {address:#x}", PAGE / 8))?;
        let page = memory::parse_words(&listing).filter(|bytes| bytes.len() as u64 == PAGE);
        let unread = || Error::tool(format!("QEMU does not show the page at {address:#x}"), CURE);
        page.map(Page::Held).ok_or_else(unread)
    }

    fn cpus(&mut self) -> Result<Vec<Cpu>> {
        let views = parse_registers(&self.monitor.ask("info registers -a")?)
            .ok_or_else(|| Error::tool("cannot read this QEMU's listing of registers", CURE))?;
        Ok(views.into_iter().map(|view| view.state.parked_unless_started()).collect())
    }
}

pub struct Guest {
    address: GuestAddress,
    connection: Mutex<Option<Connection>>,
}

impl Guest {
    /// It connects when it is first asked, and again after any failure.
    pub fn new(address: GuestAddress) -> Self {
        Self { address, connection: Mutex::new(None) }
    }

    fn connected<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut kept = self.connection.lock().expect("nothing panics under this lock");
        let mut connection = match kept.take() {
            Some(connection) => connection,
            None => Connection { monitor: Monitor::connect(&self.address)?, ram: Vec::new() },
        };
        work(&mut connection).inspect(|_| *kept = Some(connection))
    }
}

impl Capture for Guest {
    fn page(&self, address: u64) -> Result<Page> {
        if address >= Cpu::NOWHERE {
            return Ok(Page::NotRam);
        }
        self.connected(|connection| connection.page(address))
    }

    fn cpus(&self) -> Result<Vec<Cpu>> {
        self.connected(Connection::cpus)
    }

    fn is_live(&self) -> bool {
        true
    }
}
