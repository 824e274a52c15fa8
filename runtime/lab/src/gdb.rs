//! A client of QEMU's gdb stub, with only what drills need.

use std::path::Path;
use std::time::Duration;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::protocol::Link;

use crate::qmp::CURE;

const ANSWER_WITHIN: Duration = Duration::from_secs(15);

/// Register numbers of the x86-64 stub.
#[derive(Clone, Copy)]
pub enum Register {
    Rax = 0,
    Rbx = 1,
    Rcx = 2,
    Rdx = 3,
    Rip = 16,
    Ss = 19,
    Cr0 = 27,
    Cr3 = 29,
    Cr4 = 30,
    Efer = 32,
}

pub struct Gdb(Link);

impl Gdb {
    /// Attaches to a stopped machine. Memory is then addressed physically.
    pub async fn attach(dir: &Path) -> Result<Self> {
        let stream = rimm_hcm::socket::connect(dir, crate::config::GDB).await;
        let mut gdb = Self(Link::new(stream.explain_as(
            ErrorKind::Tool,
            "cannot reach the gdb stub",
            CURE,
        )?));
        // The stub serves single registers only to a client that has read its description.
        gdb.ask("qXfer:features:read:target.xml:0,ff").await?;
        gdb.order("Qqemu.PhyMemMode:1").await?;
        Ok(gdb)
    }

    /// Leaves the stub as a user's gdb expects to find it, and lets the machine run.
    pub async fn detach(mut self) -> Result<()> {
        self.order("Qqemu.PhyMemMode:0").await?;
        self.order("D;1").await
    }

    async fn ask(&mut self, packet: &str) -> Result<String> {
        let sum = packet.bytes().fold(0u8, u8::wrapping_add);
        let round_trip = async {
            self.0.send(format!("${packet}#{sum:02x}").as_bytes()).await?;
            self.0.until(b'$', 1 << 16).await?;
            let answer = self.0.until(b'#', 1 << 16).await?;
            self.0.take(2).await?;
            self.0.send(b"+").await?;
            std::io::Result::Ok(String::from_utf8_lossy(&answer).into_owned())
        };
        tokio::time::timeout(ANSWER_WITHIN, round_trip)
            .await
            .explain_as(ErrorKind::Tool, "the gdb stub does not answer", CURE)?
            .explain_as(ErrorKind::Tool, "lost the gdb stub", CURE)
    }

    async fn order(&mut self, packet: &str) -> Result<()> {
        match self.ask(packet).await?.as_str() {
            "OK" => Ok(()),
            answer => {
                Err(Error::tool(format!("the gdb stub answered {packet} with {answer:?}"), CURE))
            }
        }
    }

    /// Chooses the CPU whose registers are read and written.
    pub async fn select(&mut self, cpu: u32) -> Result<()> {
        self.order(&format!("Hg{:x}", cpu + 1)).await
    }

    pub async fn get(&mut self, register: Register) -> Result<u64> {
        let answer = self.ask(&format!("p{:x}", register as u32)).await?;
        let bytes = hex::decode(answer).explain_as(
            ErrorKind::Tool,
            "the gdb stub has no such register",
            CURE,
        )?;
        Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    pub async fn set(&mut self, register: Register, value: u64) -> Result<()> {
        let width = if matches!(register, Register::Ss) { 4 } else { 8 };
        let bytes = hex::encode(&value.to_le_bytes()[..width]);
        self.order(&format!("P{:x}={bytes}", register as u32)).await
    }

    pub async fn write(&mut self, physical: u64, bytes: &[u8]) -> Result<()> {
        self.order(&format!("M{physical:x},{:x}:{}", bytes.len(), hex::encode(bytes))).await
    }

    /// Runs one instruction on one CPU, with interrupts and timers held back.
    pub async fn step(&mut self, cpu: u32) -> Result<()> {
        self.ask(&format!("vCont;s:{:x}", cpu + 1)).await.map(drop)
    }

    /// Lets one CPU take a pending interrupt, and stops it again.
    pub async fn step_into_interrupt(&mut self, cpu: u32) -> Result<()> {
        self.order("Qqemu.sstep=5").await?;
        let stepped = self.step(cpu).await;
        self.order("Qqemu.sstep=7").await.and(stepped)
    }
}
