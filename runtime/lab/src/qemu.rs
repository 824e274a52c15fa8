//! The QEMU process of one boot. It starts with its CPUs held, and dies with this process.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::path::Path;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::Likeness;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use crate::child::{check, pair, spawn};
use crate::config::{self, Config, Disk, Payload};
use crate::ram::Ram;
use crate::tpm;

const PROGRAM: &str = "qemu-system-x86_64";

/// The processes of one boot.
pub struct Processes {
    pub qemu: Child,
    tpm: Option<Child>,
}

impl Processes {
    /// Returns when all have ended.
    pub async fn kill(&mut self) {
        let _ = self.qemu.kill().await;
        if let Some(tpm) = &mut self.tpm {
            let _ = tpm.kill().await;
        }
    }
}

pub struct Qemu {
    pub processes: Processes,
    pub monitor: UnixStream,
    pub console: UnixStream,
    pub shell: UnixStream,
    /// The line to an in-band agent.
    pub agent: Option<UnixStream>,
    pub ram: Ram,
}

/// QEMU's options take a literal comma doubled.
fn quoted(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

fn arguments(
    machine: &Config,
    [monitor, console, shell, ram]: [RawFd; 4],
    in_band: Option<[RawFd; 2]>,
    likeness: Likeness,
    mailbox: usize,
) -> Vec<String> {
    let mut list: Vec<String> = vec!["-S".into(), "-nodefaults".into(), "-no-user-config".into()];
    let mut add = |option: &str, value: &str| list.extend([option.into(), value.into()]);
    let file = "memory-backend-file,share=on";
    add("-machine", "q35,smm=on,memory-backend=ram");
    // Emulation on several threads hangs under the function tracer.
    add("-accel", if machine.kvm { "kvm" } else { "tcg,thread=single" });
    add("-cpu", &machine.cpu);
    add("-smp", &machine.cpus.to_string());
    add("-m", &machine.memory_mib.to_string());
    add("-object", &format!("{file},id=ram,size={}M,mem-path=/dev/fd/{ram}", machine.memory_mib));
    add("-display", "none");
    // The guest cannot restart its own CPUs: a reboot stops them, and the HCM takes over.
    add("-action", "reboot=shutdown,shutdown=pause");
    add("-global", "driver=cfi.pflash01,property=secure,value=on");
    add("-global", "ICH9-LPC.disable_s3=1");
    add("-drive", &format!("if=pflash,format=raw,unit=0,file={}", config::FLASH));
    for (id, fd) in [("monitor", monitor), ("console", console), ("shell", shell)] {
        add("-chardev", &format!("socket,id={id},fd={fd}"));
    }
    add("-mon", "monitor,mode=control");
    add("-serial", "chardev:console");
    add("-serial", "chardev:shell");
    if let Some([agent, tpm]) = in_band {
        add("-chardev", &format!("socket,id=agent,fd={agent}"));
        add("-serial", "chardev:agent");
        add("-chardev", &format!("socket,id=swtpm,fd={tpm}"));
        add("-tpmdev", "emulator,id=tpm,chardev=swtpm");
        add("-device", "tpm-tis,tpmdev=tpm");
    } else {
        add("-object", &format!("{file},id=mailbox,size={mailbox},mem-path={}", config::MAILBOX));
        add("-device", "ivshmem-plain,memdev=mailbox");
    }
    for (name, value) in likeness.processor() {
        add("-fw_cfg", &format!("name=opt/rimm/{name},string={value}"));
    }
    add("-chardev", &format!("socket,id=stub,path={},server=on,wait=off", config::GDB));
    add("-gdb", "chardev:stub");
    add("-qmp", &format!("unix:{},server=on,wait=off", config::QMP));
    if let Some(modules) = &machine.modules {
        add(
            "-drive",
            &format!("if=none,id=modules,format=raw,readonly=on,file={}", quoted(modules)),
        );
        add("-device", "nvme,drive=modules,serial=modules");
    }
    if machine.disk.is_some() {
        add("-drive", &format!("if=none,id=root,format=qcow2,cache=unsafe,file={}", config::DISK));
        add("-device", "nvme,drive=root,serial=root");
    }
    match &machine.boot {
        Payload::Linux { kernel, initramfs, append } => {
            add("-kernel", &kernel.to_string_lossy());
            add("-initrd", &initramfs.to_string_lossy());
            add("-append", append);
        }
        Payload::Partition { folder } => {
            add(
                "-drive",
                &format!("if=none,id=esp,format=raw,readonly=on,file=fat:{}", quoted(folder)),
            );
            add("-device", "virtio-blk-pci,drive=esp,bootindex=0");
        }
    }
    list.extend(machine.qemu_arguments.iter().cloned());
    list
}

/// Makes the empty layer in `dir` that takes the guest's writes to `disk`.
pub fn layer_over(disk: &Disk, dir: &Path) -> Result<()> {
    let made = std::process::Command::new("qemu-img")
        .args(["create", "-q", "-f", "qcow2", "-F", &disk.format, "-b"])
        .args([&disk.image, Path::new(config::DISK)])
        .current_dir(dir)
        .output()
        .explain_as(ErrorKind::Tool, "cannot run qemu-img", "Install qemu-utils.")?;
    if made.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&made.stderr);
    let cause = format!("cannot use the disk {}: {}", disk.image.display(), said.trim());
    Err(Error::tool(cause, "Give a raw or qcow2 image that no other machine is writing to."))
}

/// Starts QEMU in `dir`. The calling thread must live as long as QEMU should.
pub fn start(dir: &Path, machine: &Config, likeness: Likeness, mailbox: usize) -> io::Result<Qemu> {
    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    let ram = unsafe {
        File::from_raw_fd(check(libc::memfd_create(c"ram".as_ptr(), libc::MFD_CLOEXEC))?)
    };
    ram.set_len(machine.memory_mib << 20)?;
    let (monitor, console, shell) = (pair()?, pair()?, pair()?);
    let fds = [monitor.1.as_raw_fd(), console.1.as_raw_fd(), shell.1.as_raw_fd(), ram.as_raw_fd()];
    let (tpm, tpm_line) = machine.in_band.then(|| tpm::start(dir)).transpose()?.unzip();
    let (agent, agent_line) = machine.in_band.then(pair).transpose()?.unzip();
    let in_band = agent_line.as_ref().zip(tpm_line.as_ref());
    let in_band = in_band.map(|(agent, tpm)| [agent.as_raw_fd(), tpm.as_raw_fd()]);
    let mut command = Command::new(PROGRAM);
    command.args(arguments(machine, fds, in_band, likeness, mailbox));
    let inherited = fds.into_iter().chain(in_band.into_iter().flatten()).collect();
    let qemu = spawn(command, dir, config::QEMU_LOG, inherited)?;
    let (processes, ram) = (Processes { qemu, tpm }, Ram::new(ram, machine.memory_mib << 20));
    Ok(Qemu { processes, monitor: monitor.0, console: console.0, shell: shell.0, agent, ram })
}
