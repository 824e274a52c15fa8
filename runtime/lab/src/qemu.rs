//! The QEMU process of one boot. It starts with its CPUs held, and dies with this process.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream as StdStream;
use std::path::Path;
use std::process::Stdio;

use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use crate::config::{self, Config, Payload};
use crate::ram::Ram;

const PROGRAM: &str = "qemu-system-x86_64";

pub struct Qemu {
    pub process: Child,
    pub monitor: UnixStream,
    pub console: UnixStream,
    pub shell: UnixStream,
    pub ram: Ram,
}

/// QEMU's options take a literal comma doubled.
fn quoted(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

fn arguments(machine: &Config, [monitor, console, shell, ram]: [RawFd; 4]) -> Vec<String> {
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
    let size = rimm_hcm::mailbox::SIZE;
    add("-object", &format!("{file},id=mailbox,size={size},mem-path={}", config::MAILBOX));
    add("-device", "ivshmem-plain,memdev=mailbox");
    for (id, fd) in [("monitor", monitor), ("console", console), ("shell", shell)] {
        add("-chardev", &format!("socket,id={id},fd={fd}"));
    }
    add("-mon", "monitor,mode=control");
    add("-serial", "chardev:console");
    add("-serial", "chardev:shell");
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

fn check(outcome: libc::c_int) -> io::Result<libc::c_int> {
    if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(outcome) }
}

fn pair() -> io::Result<(UnixStream, StdStream)> {
    let (ours, theirs) = StdStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs))
}

/// Starts QEMU in `dir`. The calling thread must live as long as QEMU should.
pub fn start(dir: &Path, machine: &Config) -> io::Result<Qemu> {
    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    let ram = unsafe {
        File::from_raw_fd(check(libc::memfd_create(c"ram".as_ptr(), libc::MFD_CLOEXEC))?)
    };
    ram.set_len(machine.memory_mib << 20)?;
    let (monitor, console, shell) = (pair()?, pair()?, pair()?);
    let fds = [monitor.1.as_raw_fd(), console.1.as_raw_fd(), shell.1.as_raw_fd(), ram.as_raw_fd()];
    let mut command = Command::new(PROGRAM);
    command
        .args(arguments(machine, fds))
        .current_dir(dir)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(dir.join(config::QEMU_LOG))?)
        .kill_on_drop(true);
    let parent = std::process::id();
    // SAFETY: the closure makes only system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            check(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))?;
            if libc::getppid() as u32 != parent {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            fds.iter().try_for_each(|&fd| check(libc::fcntl(fd, libc::F_SETFD, 0)).map(drop))
        });
    }
    let process =
        command.spawn().map_err(|e| io::Error::new(e.kind(), format!("{PROGRAM}: {e}")))?;
    let ram = Ram::new(ram, machine.memory_mib << 20);
    Ok(Qemu { process, monitor: monitor.0, console: console.0, shell: shell.0, ram })
}
