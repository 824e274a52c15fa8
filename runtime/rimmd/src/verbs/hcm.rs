//! An HCM as its own process, reached over mutual TLS; and the trusted half of an in-band one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rimm_bem::{Keys, Link, LinkOptions, attestation, read_public_key, require_fit};
use rimm_error::{Error, Explain, Result};
use rimm_hcm::attached::Folder;
use rimm_hcm::in_band::InBand;
use rimm_hcm::lines::{Piped, Serial};
use rimm_hcm::server::Shared;
use rimm_hcm::{Client, Hcm, Hosted, State, Transport, certificates, tls};
use rimm_lab::conformance;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make an HCM's certificate. The first use also makes the authority, and the daemons' one.
    #[command(after_help = "Example: rimm hcm certify bmc7 --host bmc7.example")]
    Certify {
        /// The folder to write, which you then copy to the HCM's machine.
        #[arg(value_name = "DIR")]
        output: PathBuf,
        /// A name or IP address by which daemons reach the HCM.
        #[arg(long, required = true)]
        host: Vec<String>,
        /// How many days the certificate is valid.
        #[arg(long, value_name = "N", default_value_t = 825)]
        #[arg(value_parser = clap::value_parser!(u32).range(1..=3650))]
        days: u32,
        /// The folder of the operator's certificates. The default is `tls` in the key folder.
        #[arg(long, value_name = "DIR")]
        credentials: Option<PathBuf>,
    },
    /// Replace the daemons' key, and make HCMs refuse every earlier one.
    #[command(after_help = "Example: rimm hcm revoke bmc7.example:7466 bmc8.example:7466")]
    Revoke {
        /// An HCM's HOST:PORT, or the folder of its credentials.
        #[arg(value_name = "HCM", required = true)]
        hcms: Vec<String>,
        /// The folder of the operator's certificates. The default is `tls` in the key folder.
        #[arg(long, value_name = "DIR")]
        credentials: Option<PathBuf>,
    },
    /// Serve one node to daemons over mutual TLS, until stopped.
    #[command(after_help = "Example: rimm hcm serve --credentials bmc7 --node node")]
    Serve(Serve),
    /// Give a remote HCM a folder here, for the commands that take --node, until stopped.
    #[command(after_help = "Example: rimm hcm connect web-07 bmc7.example:7466")]
    Connect {
        /// The folder to give the node. It is made if it is missing.
        dir: PathBuf,
        /// The HCM's address.
        #[arg(value_name = "HOST:PORT")]
        address: String,
        /// The folder of the operator's certificates. The default is `tls` in the key folder.
        #[arg(long, value_name = "DIR")]
        credentials: Option<PathBuf>,
    },
    /// Serve a node through its in-band agent, until stopped.
    #[command(after_help = "Example: rimm hcm attach web-01 -- ssh root@web-01 rimm-agent")]
    Attach(Attach),
    /// Pin an in-band node's attestation key. Do this while you still trust the node.
    #[command(after_help = "Example: rimm hcm pin web-01")]
    Pin {
        #[command(flatten)]
        node: Node,
        /// Pin the key even though another one is pinned.
        #[arg(long)]
        replace: bool,
    },
    /// Test a transport against the rules that every HCM must keep.
    #[command(after_help = "Example: rimm hcm conform bmc7.example:7466")]
    Conform {
        #[command(flatten)]
        node: Node,
        /// Test resetting too, which reboots the node.
        #[arg(long)]
        reset: bool,
    },
    /// Print, as JSON, an HCM's status and what its Inspector says in a handshake.
    #[command(after_help = "Example: rimmd hcm probe node")]
    Probe(Node),
}

#[derive(clap::Args)]
struct Node {
    /// A node's folder, or the HOST:PORT of its HCM.
    node: String,
    /// The folder of the operator's certificates. The default is `tls` in the key folder.
    #[arg(long, value_name = "DIR")]
    credentials: Option<PathBuf>,
    /// The file that pins an in-band node's attestation key. The default is the one in its folder.
    #[arg(long, value_name = "FILE")]
    attestation_key: Option<PathBuf>,
}

/// The folder that `place` names, unless it is a HOST:PORT.
fn folder(place: &str) -> Option<&Path> {
    Some(Path::new(place)).filter(|path| path.is_dir() || !place.contains(':'))
}

impl Node {
    async fn open(&self) -> Result<Client> {
        let client = match folder(&self.node) {
            Some(folder) => Client::open(folder).await,
            None => tls::open(&self.node, &operator(self.credentials.clone())).await,
        };
        Ok(client?.with_attestation_key(self.attestation_key.clone()))
    }

    async fn pin(&self, replace: bool, json: bool) -> Result<()> {
        let mut hcm = self.open().await?;
        let path = hcm.attestation_key().map(PathBuf::from).ok_or_else(|| {
            Error::invalid(
                "a remote node has no folder for its key",
                "Give --attestation-key FILE.",
            )
        })?;
        let name = attestation::pin(&mut hcm, &path, replace).await?.name();
        match json {
            true => output::lines(json!({"name": name, "file": path.to_string_lossy()})),
            false => say!("The attestation key {name} is pinned in {}.", path.display()),
        }
        Ok(())
    }

    async fn probe(&self) -> Result<Value> {
        let mut hcm = self.open().await?;
        let status = hcm.status().await?;
        let caveats = status.transport.caveats();
        let mut found = json!({"status": status, "caveats": caveats, "attestation": null});
        if let (Transport::InBand, State::Ready { key }) = (status.transport, &status.state) {
            found["attestation"] = match attestation::attest(&mut hcm, key).await {
                Ok(key) => json!({"name": key.name()}),
                Err(error) => json!({"failure": error}),
            };
        }
        let claim = hcm.claim(Duration::from_secs(1)).await;
        found["busy"] = claim.is_err().into();
        if let Err(error) = claim {
            (found["inspector"], found["failure"]) = (Value::Null, json!(error));
            return Ok(found);
        }
        let keys = Keys::load_or_create(&Keys::default_folder())?;
        let link = Link::connect(Box::new(hcm), &keys, LinkOptions::default()).await;
        let inspector = link.as_ref().ok().map(|Link { info, .. }| {
            let primitives: Vec<_> = info.primitives.iter().map(|one| &one.name).collect();
            let unfit = info.board.as_ref().and_then(|board| require_fit(board).err());
            json!({
                "cpus": info.cpus,
                "primitives": primitives,
                "max_bin_us": info.max_bin_us,
                "features": info.features,
                "window": info.window(),
                "board": info.board,
                "unfit": unfit,
            })
        });
        (found["inspector"], found["failure"]) = (json!(inspector), json!(link.err()));
        Ok(found)
    }
}

#[derive(clap::Args)]
struct Serve {
    /// The folder that `rimm hcm certify` wrote.
    #[arg(long, value_name = "DIR")]
    credentials: PathBuf,
    /// The address to listen on.
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7466")]
    listen: String,
    /// Serve the node that has this folder.
    #[arg(long, value_name = "DIR")]
    #[arg(required_unless_present = "snapshot", conflicts_with = "snapshot")]
    node: Option<PathBuf>,
    /// Serve this file from `rimm lab snapshot`, with the hosted Inspector.
    #[arg(long, value_name = "FILE", requires = "hosted")]
    snapshot: Option<PathBuf>,
    /// The hosted Inspector's program, from `rimm firmware hosted`.
    #[arg(long, value_name = "FILE")]
    hosted: Option<PathBuf>,
    /// The public root key for the hosted Inspector. The default is root.pub in the key folder.
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Attach {
    /// The folder to give the node. It is made if it is missing.
    dir: PathBuf,
    /// The serial port that the agent is on, in place of a command.
    #[arg(long, value_name = "PORT")]
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    serial: Option<PathBuf>,
    /// Say that the node is an emulator, so that its Bin budget is calibrated.
    #[arg(long)]
    emulated: bool,
    /// After `--`, a command that has the agent on its standard input and output.
    #[arg(last = true)]
    command: Vec<OsString>,
}

async fn attach(Attach { dir, serial, emulated, mut command }: Attach, json: bool) -> Result<()> {
    let folder = Folder::take(&dir)?;
    let node = match serial {
        Some(port) => InBand::reconnecting(Serial(port), emulated)?,
        None => InBand::reconnecting(Piped::new(command.remove(0), command), emulated)?,
    };
    match json {
        true => output::lines(json!({"node": dir.to_string_lossy()})),
        false => say!("The in-band HCM serves {}.", dir.display()),
    }
    output::delivered()?;
    let node = Shared::new(Box::new(node));
    folder.serve(|| std::future::ready(Ok(node.share()))).await;
    Ok(())
}

async fn connect(dir: &Path, address: String, credentials: PathBuf, json: bool) -> Result<()> {
    // A wrong address is found now. An HCM that goes down later may come back.
    tls::open(&address, &credentials).await?;
    let folder = Folder::take(dir)?;
    match json {
        true => output::lines(json!({"node": dir.to_string_lossy()})),
        false => say!("{} leads to the HCM at {address}.", dir.display()),
    }
    output::delivered()?;
    let open = || {
        let (address, credentials) = (address.clone(), credentials.clone());
        async move { tls::open(&address, &credentials).await }
    };
    folder.serve(open).await;
    Ok(())
}

async fn until_stopped(work: impl Future<Output = Result<()>>) -> Result<u8> {
    let mut terminate = signal(SignalKind::terminate()).explain("cannot handle signals", "")?;
    tokio::select! {
        outcome = work => outcome.map(|()| 0),
        _ = terminate.recv() => Ok(0),
        _ = tokio::signal::ctrl_c() => Ok(0),
    }
}

fn operator(given: Option<PathBuf>) -> PathBuf {
    given.unwrap_or_else(|| Keys::default_folder().join("tls"))
}

async fn serve(args: Serve, json: bool) -> Result<()> {
    let server = tls::Server::bind(&args.listen, &args.credentials).await?;
    let address = server.address();
    let ready = || {
        match json {
            true => output::lines(json!({ "address": address })),
            false => say!("The HCM listens on {address}."),
        }
        output::delivered()
    };
    match (args.node, args.snapshot, args.hosted) {
        (Some(dir), _, _) => {
            // A wrong folder is found now. A node that goes down later may come back.
            Client::open(&dir).await?;
            ready()?;
            let relay = || {
                let dir = dir.clone();
                async move { Client::open(&dir).await }
            };
            server.run(relay).await;
        }
        (_, Some(snapshot), Some(program)) => {
            let root =
                read_public_key(&args.key.unwrap_or(Keys::default_folder().join("root.pub")))?;
            let node = Shared::new(Box::new(Hosted::start(&program, &snapshot, &root).await?));
            ready()?;
            server.run(|| std::future::ready(Ok(node.share()))).await;
        }
        _ => return Err(Error::invalid("there is nothing to serve", "Give --node or --snapshot.")),
    }
    Ok(())
}

async fn revoke(hcms: &[String], operator: &Path, json: bool) -> Result<u8> {
    certificates::revoke_clients(operator)?;
    let mut failures = Vec::new();
    for hcm in hcms {
        let told = match folder(hcm) {
            Some(folder) => certificates::pass_on_revocations(operator, folder),
            // Meeting the new certificate is all that it takes.
            None => tls::open(hcm, operator).await.map(drop),
        };
        failures.push(told.err());
    }
    let outcomes = hcms.iter().zip(&failures);
    if json {
        let hcms: Vec<_> = outcomes.map(|(hcm, why)| json!({"hcm": hcm, "failure": why})).collect();
        output::document(json!({"client": operator.to_string_lossy(), "hcms": hcms}));
    } else {
        for (hcm, failure) in outcomes {
            match failure {
                None => say!("{hcm} refuses every earlier key."),
                Some(why) => say!("{hcm} may accept them until the new key reaches it: {why}"),
            }
        }
        say!("Give every daemon the new client.pem and client.key in {}.", operator.display());
    }
    Ok(if failures.iter().any(Option::is_some) { 2 } else { 0 })
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    match args.action {
        Action::Certify { output, host, days, credentials } => {
            let operator = operator(credentials);
            certificates::certify(&operator, &output, &host, days)?;
            let (output, operator) = (output.display().to_string(), operator.display().to_string());
            match json {
                true => output::lines(json!({"server": output, "client": operator})),
                false => {
                    say!("The HCM's credentials are in {output}, and the daemons' in {operator}.")
                }
            }
            Ok(0)
        }
        Action::Revoke { hcms, credentials } => revoke(&hcms, &operator(credentials), json).await,
        Action::Serve(args) => until_stopped(serve(args, json)).await,
        Action::Connect { dir, address, credentials } => {
            until_stopped(connect(&dir, address, operator(credentials), json)).await
        }
        Action::Attach(args) => until_stopped(attach(args, json)).await,
        Action::Pin { node, replace } => node.pin(replace, json).await.map(|()| 0),
        Action::Probe(node) => node.probe().await.map(output::lines).map(|()| 0),
        Action::Conform { node, reset } => {
            let keys = Keys::load_or_create(&Keys::default_folder())?;
            let verdicts = conformance::check(async || node.open().await, &keys, reset).await?;
            if json {
                output::lines(json!({ "rules": verdicts }));
            }
            for verdict in verdicts.iter().filter(|_| !json) {
                match &verdict.failure {
                    None => say!("passed  {}", verdict.rule),
                    Some(why) => say!("failed  {}: {why}", verdict.rule),
                }
            }
            Ok(verdicts.iter().any(|verdict| verdict.failure.is_some()).into())
        }
    }
}
