//! A lab node with its CPUs stopped outside SMM, for a drill or a snapshot.
//!
//! The gdb stub reaches memory and the control registers. For the rest, a CPU is lent one
//! instruction, such as `rdmsr`: it is put over the start of the divide-error handler, which every
//! address space maps, stepped, and taken away again before anything else runs.

use std::time::{Duration, Instant};

use rimm_error::{Error, Explain, Result};
use rimm_hcm::async_trait;
use rimm_hcm::capture::CpuView;
use rimm_hcm::snapshot::{Cpu, Range};
use tokio::sync::MutexGuard;
use tokio::time::sleep;

use crate::boot::Boot;
use crate::gdb::{Gdb, Register};
use crate::machine::Machine;
use crate::paging;
use crate::qmp::CURE;

/// An SMI command that no handler answers to. It rouses a sleeping CPU, so that it can be stepped.
const WAKE_COMMAND: u8 = 0x5b;
const SETTLE_WITHIN: Duration = Duration::from_secs(20);

const CPUID: &[u8] = &[0x0f, 0xa2];
const RDMSR: &[u8] = &[0x0f, 0x32];
const WRMSR: &[u8] = &[0x0f, 0x30];
const MOV_TO_DR6: &[u8] = &[0x0f, 0x23, 0xf0];
const MOV_TO_DR7: &[u8] = &[0x0f, 0x23, 0xf8];
const LLDT: &[u8] = &[0x0f, 0x00, 0xd0];
/// These two take the bytes that follow them as their operand.
const LGDT: &[u8] = &[0x0f, 0x01, 0x15, 0, 0, 0, 0];
const LIDT: &[u8] = &[0x0f, 0x01, 0x1d, 0, 0, 0, 0];

pub struct Halted<'a> {
    boot: &'a Boot,
    _gate: MutexGuard<'a, u64>,
    gdb: Gdb,
    pub cpus: Vec<CpuView>,
    pub memory_map: Vec<Range>,
    woken: bool,
}

async fn wait_for_the_stub(boot: &Boot) -> Result<()> {
    for _ in 0..100 {
        let devices = boot.qmp.order("query-chardev").await?;
        let stub = devices.as_array().and_then(|all| all.iter().find(|one| one["label"] == "stub"));
        if stub
            .and_then(|stub| stub["filename"].as_str())
            .is_some_and(|s| s.starts_with("disconnected"))
        {
            return Ok(());
        }
        sleep(Duration::from_millis(20)).await;
    }
    Err(Error::busy("a debugger is attached to DIR/gdb.sock", "Detach it, and try again."))
}

fn stuck() -> Error {
    Error::unreachable("the node's CPUs do not leave SMM", CURE)
}

impl<'a> Halted<'a> {
    pub async fn enter(boot: &'a Boot) -> Result<Self> {
        let memory_map = boot.memory_map()?;
        let gate = boot.hold_smis().await?;
        wait_for_the_stub(boot).await?;
        boot.running().await?;
        let started = Instant::now();
        let stopped = async {
            loop {
                boot.qmp.order("stop").await?;
                let cpus = boot.qmp.cpus().await?;
                if !cpus.iter().any(|cpu| cpu.in_smm) {
                    return Ok((cpus, Gdb::attach(&boot.dir).await?));
                }
                if started.elapsed() > SETTLE_WITHIN {
                    return Err(stuck());
                }
                boot.qmp.order("cont").await?;
                sleep(Duration::from_millis(5)).await;
            }
        };
        match stopped.await {
            Ok((cpus, gdb)) => Ok(Self { boot, _gate: gate, gdb, cpus, memory_map, woken: false }),
            Err(error) => boot.qmp.order("cont").await.and(Err(error)),
        }
    }

    /// Lets the node run again.
    pub async fn leave(mut self) -> Result<()> {
        // The waking SMI must be over before the next real one: a handler that ran late would
        // find our command byte in the port, and count an SMI too many.
        let mut outcome = Ok(());
        for cpu in (0..self.cpus()).filter(|_| self.woken) {
            outcome = outcome.and(self.gdb.step_into_interrupt(cpu).await);
        }
        outcome = outcome.and(self.gdb.detach().await);
        self.boot.qmp.order("cont").await?;
        let started = Instant::now();
        while self.woken && self.boot.qmp.cpus().await?.iter().any(|cpu| cpu.in_smm) {
            if started.elapsed() > SETTLE_WITHIN {
                return Err(stuck());
            }
            sleep(Duration::from_millis(1)).await;
        }
        outcome
    }

    fn check_ram(&self, physical: u64, length: usize) -> Result<()> {
        let holds = |at: u64| {
            let mut ranges = self.memory_map.iter();
            ranges.any(|r| r.kind == Range::RAM && at.wrapping_sub(r.physical) < r.length)
        };
        if holds(physical) && holds(physical.saturating_add(length as u64 - 1)) {
            return Ok(());
        }
        let cause = format!("physical address {physical:#x} is not in the OS's RAM");
        Err(Error::invalid(cause, "A drill cannot reach SMRAM, reserved memory or devices."))
    }

    /// Where a CPU's divide-error handler is, virtually and physically, and its code selector.
    async fn handler(&mut self, cpu: u32) -> Result<(u64, u64, u64)> {
        if !self.cpus[cpu as usize].long {
            let cause = format!("CPU {cpu} is not running 64-bit code");
            return Err(Error::invalid(cause, "Bring it online, or try again."));
        }
        let idt = self.register(cpu, "idtr").await?;
        let gate = paging::translate_on(self, cpu, idt).await?.physical;
        let (low, high) = (self.read(gate, 8).await?, self.read(gate + 8, 4).await?);
        let address = high << 32 | (low >> 48) << 16 | low & 0xffff;
        // The lent bytes stay inside one page.
        let address = address.min((address | 0xfff) - 63);
        Ok((address, paging::translate_on(self, cpu, address).await?.physical, low >> 16 & 0xffff))
    }

    /// Runs `instruction` with RAX, RCX, RDX and RBX as given, and returns them as it left them.
    async fn lend(
        &mut self,
        cpu: u32,
        instruction: &[u8],
        operand: &[u8],
        inputs: [u64; 4],
    ) -> Result<[u64; 4]> {
        const GENERAL: [Register; 4] = [Register::Rax, Register::Rcx, Register::Rdx, Register::Rbx];
        let (address, physical, selector) = self.handler(cpu).await?;
        let code = [instruction, operand].concat();
        let mut original = vec![0; code.len()];
        self.boot.ram.read(physical, &mut original).explain("cannot read the guest's RAM", CURE)?;
        let view = self.cpus[cpu as usize].clone();
        if view.asleep && !self.woken {
            self.boot.qmp.raise_smi(WAKE_COMMAND).await?;
            self.woken = true;
        }
        let mut settings: Vec<_> = GENERAL.into_iter().zip(inputs).collect();
        settings.push((Register::Rip, address));
        if view.privilege != 0 {
            // The stack segment sets the privilege, and a kernel's follows its code segment.
            settings.push((Register::Ss, selector + 8));
        }
        self.gdb.select(cpu).await?;
        let mut saved = Vec::new();
        for (register, value) in settings {
            saved.push((register, self.gdb.get(register).await?));
            self.gdb.set(register, value).await?;
        }
        self.gdb.write(physical, &code).await?;
        let stepped = self.gdb.step(cpu).await;
        self.gdb.write(physical, &original).await?;
        self.gdb.select(cpu).await?;
        let finished = self.gdb.get(Register::Rip).await? == address + instruction.len() as u64;
        let mut outputs = [0; 4];
        for (output, register) in outputs.iter_mut().zip(GENERAL) {
            *output = self.gdb.get(register).await?;
        }
        for (register, value) in saved {
            self.gdb.set(register, value).await?;
        }
        stepped?;
        finished
            .then_some(outputs)
            .ok_or_else(|| Error::invalid(format!("CPU {cpu} refused the value"), CURE))
    }

    /// EAX, ECX, EDX and EBX of a CPUID leaf, or zeros if the CPU has no such leaf.
    pub async fn cpuid(&mut self, cpu: u32, leaf: u64) -> Result<[u64; 4]> {
        let [highest, ..] = self.lend(cpu, CPUID, &[], [leaf & 1 << 31, 0, 0, 0]).await?;
        if leaf > highest { Ok([0; 4]) } else { self.lend(cpu, CPUID, &[], [leaf, 0, 0, 0]).await }
    }

    async fn load_table(
        &mut self,
        cpu: u32,
        instruction: &[u8],
        base: u64,
        limit: u64,
    ) -> Result<()> {
        let operand = [&limit.to_le_bytes()[..2], &base.to_le_bytes()].concat();
        self.lend(cpu, instruction, &operand, [0; 4]).await.map(drop)
    }

    /// LDTR loads only from a descriptor, so one is lent along with the instruction.
    async fn load_ldt(&mut self, cpu: u32, base: u64, selector: u64) -> Result<()> {
        let (gdt, limit) =
            (self.register(cpu, "gdtr").await?, self.register(cpu, "gdtr_limit").await?);
        if selector == 0 && base == 0 {
            return self.lend(cpu, LLDT, &[], [0; 4]).await.map(drop);
        }
        if self.cpus[cpu as usize].privilege != 0 {
            return Err(Error::busy(
                format!("CPU {cpu} is in user mode"),
                "Try again when it is idle.",
            ));
        }
        let selector = selector.max(8) & 0xfff8;
        let low = (base >> 24 & 0xff) << 56 | 0x82 << 40 | (base & 0xff_ffff) << 16;
        let descriptor = [low.to_le_bytes(), (base >> 32).to_le_bytes()].concat();
        let place = self.handler(cpu).await?.0 + LLDT.len() as u64;
        self.load_table(cpu, LGDT, place - selector, 0xffff).await?;
        let loaded = self.lend(cpu, LLDT, &descriptor, [selector, 0, 0, 0]).await;
        self.load_table(cpu, LGDT, gdt, limit).await.and(loaded.map(drop))
    }
}

#[async_trait]
impl Machine for Halted<'_> {
    fn cpus(&self) -> u32 {
        self.cpus.len() as u32
    }

    async fn read(&mut self, physical: u64, width: usize) -> Result<u64> {
        self.check_ram(physical, width)?;
        let mut bytes = [0; 8];
        self.boot
            .ram
            .read(physical, &mut bytes[..width])
            .explain("cannot read the guest's RAM", CURE)?;
        Ok(u64::from_le_bytes(bytes))
    }

    async fn write(&mut self, physical: u64, width: usize, value: u64) -> Result<()> {
        self.check_ram(physical, width)?;
        self.gdb.write(physical, &value.to_le_bytes()[..width]).await
    }

    async fn state(&mut self, cpu: u32) -> Result<Cpu> {
        Ok(self.cpus[cpu as usize].state.clone())
    }

    async fn set_register(&mut self, cpu: u32, name: &str, value: u64) -> Result<()> {
        let mut wanted = self.state(cpu).await?;
        *wanted.register_mut(name)? = value;
        let get = |name| wanted.register(name);
        self.gdb.select(cpu).await?;
        match name {
            "cr0" => self.gdb.set(Register::Cr0, value).await?,
            "cr3" => self.gdb.set(Register::Cr3, value).await?,
            "cr4" => self.gdb.set(Register::Cr4, value).await?,
            "efer" => self.gdb.set(Register::Efer, value).await?,
            "idtr" | "idtr_limit" => {
                self.load_table(cpu, LIDT, get("idtr")?, get("idtr_limit")?).await?
            }
            "gdtr" | "gdtr_limit" => {
                self.load_table(cpu, LGDT, get("gdtr")?, get("gdtr_limit")?).await?
            }
            "ldtr" => {
                self.load_ldt(cpu, value, if value == 0 { 0 } else { get("ldtr_selector")? })
                    .await?
            }
            "ldtr_selector" => self.load_ldt(cpu, get("ldtr")?, value).await?,
            "dr6" => self.lend(cpu, MOV_TO_DR6, &[], [value, 0, 0, 0]).await.map(drop)?,
            "dr7" => self.lend(cpu, MOV_TO_DR7, &[], [value, 0, 0, 0]).await.map(drop)?,
            _ => {
                return Err(Error::invalid(
                    format!("changing {name} in a running guest is not inert"),
                    "",
                ));
            }
        }
        self.cpus = self.boot.qmp.cpus().await?;
        Ok(())
    }

    async fn msr(&mut self, cpu: u32, index: u32) -> Result<u64> {
        let [low, _, high, _] = self.lend(cpu, RDMSR, &[], [0, index.into(), 0, 0]).await?;
        Ok(high << 32 | low & 0xffff_ffff)
    }

    async fn set_msr(&mut self, cpu: u32, index: u32, value: u64) -> Result<()> {
        self.lend(cpu, WRMSR, &[], [value & 0xffff_ffff, index.into(), value >> 32, 0])
            .await
            .map(drop)
    }

    async fn flush(&mut self) -> Result<()> {
        for cpu in 0..self.cpus() {
            // The emulator drops every cached translation when CR3 is written.
            let root = self.register(cpu, "cr3").await?;
            self.gdb.select(cpu).await?;
            self.gdb.set(Register::Cr3, root).await?;
        }
        Ok(())
    }
}
