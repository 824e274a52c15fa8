//! Monitor nodes continuously.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The daemon's config. SIGHUP reloads it.
    config: PathBuf,
}

pub async fn run(args: Args, _json: bool) -> rimm_error::Result<u8> {
    #[cfg(target_env = "gnu")]
    std::thread::spawn(give_memory_back);
    rimm_dm::daemon::run(&args.config).await.map(|()| 0)
}

/// Unpacking a Bundle and a node's first sweep take far more memory than watching does, and glibc
/// would keep it for good.
#[cfg(target_env = "gnu")]
fn give_memory_back() {
    loop {
        std::thread::sleep(std::time::Duration::from_secs(30));
        // SAFETY: it takes no pointer, and may be called from any thread.
        unsafe { libc::malloc_trim(0) };
    }
}
