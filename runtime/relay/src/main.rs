//! `rimm-hcm`: the HCM for a server's management controller. See `docs/guides/bmc.md`.

mod config;
mod gpio;
mod host;
mod kept_boot;
mod lines;
mod redfish;
mod service;
mod socket_lines;
mod window;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use rimm_error::{Error, Explain, Result};
use rimm_hcm::mailbox::Mailbox;
use rimm_hcm::tls;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{Config, Wiring};
use crate::gpio::Gpio;
use crate::host::Host;
use crate::lines::Lines;
use crate::redfish::Redfish;
use crate::service::Relay;
use crate::socket_lines::SocketLines;
use crate::window::Window;

const USAGE: &str = "\
Usage: rimm-hcm run CONFIG     Serve the host to daemons over mutual TLS, until stopped.
       rimm-hcm check CONFIG   Try all that the config names, and show the lines' levels.
       rimm-hcm --version";

fn say(line: impl std::fmt::Display) -> Result<()> {
    writeln!(std::io::stdout(), "{line}").explain("cannot write the output", "")
}

fn mailbox_in(window: Window, config: &Config) -> Result<Mailbox> {
    Mailbox::over(window, config.mailbox.size as usize).explain("cannot use the mailbox", "")
}

async fn open_lines(config: &Config) -> Result<Box<dyn Lines>> {
    Ok(match config.wiring()? {
        Wiring::Gpio(lines) => Box::new(Gpio::request(lines)?),
        Wiring::Socket(path) => Box::new(SocketLines::connect(path).await?),
    })
}

async fn run(config: Config) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate()).explain("cannot handle signals", "")?;
    let mut interrupt = signal(SignalKind::interrupt()).explain("cannot handle signals", "")?;
    let server = tls::Server::bind(&config.listen, &config.credentials).await?;
    let redfish = config.redfish.as_ref().map(Redfish::new).transpose()?;
    let lines = open_lines(&config).await?;
    let window = Window::open(&config.mailbox)?;
    window.show_to_host(&config.mailbox)?;
    let mut host = Host::new(mailbox_in(window, &config)?, lines, &config).await?;
    if let Some(kept) = config.state.as_deref().map(kept_boot::take).transpose()?.flatten() {
        host.resume(kept);
    }
    let relay = Relay::new(host, redfish);
    say(format_args!("The HCM listens on {}.", server.address()))?;
    tokio::select! {
        error = relay.watch() => return Err(error),
        () = server.run(|| std::future::ready(Ok(relay.connection()))) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    match (relay.stop().await, &config.state) {
        (Some(kept), Some(path)) => kept_boot::keep(path, &kept),
        _ => Ok(()),
    }
}

/// It pulses no line, and writes nothing to the mailbox.
async fn check(config: Config) -> Result<()> {
    tls::check_server_credentials(&config.credentials)?;
    say(format_args!("Credentials: {} can be used.", config.credentials.display()))?;
    let mailbox = mailbox_in(Window::open(&config.mailbox)?, &config)?;
    let holds = match mailbox.identity().explain("cannot read the mailbox", "")? {
        Some(_) => "an Inspector's identity",
        None => "no identity",
    };
    say(format_args!("Mailbox: {} bytes, which hold {holds}.", config.mailbox.size))?;
    let levels = open_lines(&config).await?.sense().await?;
    let word = |asserted| if asserted { "asserted" } else { "not asserted" };
    let (reset, post) = (word(levels.in_reset), word(levels.post_complete));
    say(format_args!("Lines: the platform's reset is {reset}, and POST-complete is {post}."))?;
    if let Some(redfish) = &config.redfish {
        let plan = Redfish::new(redfish)?.plan()?;
        say(format_args!("Redfish: a reset would send {} to {}.", plan.reset_type, plan.target))?;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let log = tracing_subscriber::fmt().with_target(false).with_ansi(false).without_time();
    log.with_writer(std::io::stderr).init();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let verb = arguments.first().and_then(|verb| verb.to_str());
    let outcome = async {
        match (verb, arguments.get(1..).unwrap_or_default()) {
            _ if arguments.iter().any(|word| word == "--help" || word == "-h") => say(USAGE),
            (Some("run"), [path]) => run(Config::read(Path::new(path))?).await,
            (Some("check"), [path]) => check(Config::read(Path::new(path))?).await,
            (Some("--version"), []) => say(concat!("rimm-hcm ", env!("CARGO_PKG_VERSION"))),
            _ => Err(Error::invalid("give a command and its config file", USAGE)),
        }
    };
    match outcome.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error { cause, cure, .. }) => {
            let _ = writeln!(std::io::stderr(), "{}", format!("error: {cause}\n{cure}").trim_end());
            ExitCode::from(2)
        }
    }
}
