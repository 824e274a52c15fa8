//! Child processes that cannot outlive this one.

use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream as StdStream;
use std::path::Path;
use std::process::Stdio;

use tokio::net::UnixStream;
use tokio::process::{Child, Command};

pub fn check(outcome: libc::c_int) -> io::Result<libc::c_int> {
    if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(outcome) }
}

/// Our end of a socket, and the end for a child.
pub fn pair() -> io::Result<(UnixStream, StdStream)> {
    let (ours, theirs) = StdStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs))
}

/// Starts `command` in `dir`, with the descriptors `inherited`. It dies with the calling thread.
pub fn spawn(
    mut command: Command,
    dir: &Path,
    log: &str,
    inherited: Vec<RawFd>,
) -> io::Result<Child> {
    command
        .current_dir(dir)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(dir.join(log))?)
        .kill_on_drop(true);
    let parent = std::process::id();
    // SAFETY: the closure makes only system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            check(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))?;
            if libc::getppid() as u32 != parent {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            inherited.iter().try_for_each(|&fd| check(libc::fcntl(fd, libc::F_SETFD, 0)).map(drop))
        });
    }
    command.spawn().map_err(|error| {
        let program = command.as_std().get_program().display();
        io::Error::new(error.kind(), format!("{program}: {error}"))
    })
}
