//! An HCM as its own process, reached over mutual TLS.

use std::path::PathBuf;
use std::time::Duration;

use rimm_bem::{Keys, Link, LinkOptions, read_public_key};
use rimm_hcm::server::Shared;
use rimm_hcm::{Client, Hcm, Hosted, certificates, tls};
use rimm_lab::conformance;
use rimm_wire::{Error, Explain, Result};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make an HCM's certificate; on first use, the authority and the daemons' too
    Certify {
        /// The folder to write, for the HCM's machine
        output: PathBuf,
        /// A name or IP address by which daemons reach the HCM
        #[arg(long, required = true)]
        host: Vec<String>,
        #[arg(long, default_value_t = 825, value_parser = clap::value_parser!(u32).range(1..=3650))]
        days: u32,
        /// The operator's folder [default: tls in the key folder]
        #[arg(long)]
        credentials: Option<PathBuf>,
    },
    /// Serve one node to daemons
    Serve(Serve),
    /// Test a transport against the rules that every HCM must keep
    Conform {
        #[command(flatten)]
        node: Node,
        /// Test resetting too, which reboots the node
        #[arg(long)]
        reset: bool,
    },
    /// Print, as JSON, an HCM's status and what its Inspector says in a handshake
    Probe(Node),
}

#[derive(clap::Args)]
struct Node {
    /// A node's folder, or HOST:PORT
    node: String,
    /// The operator's folder [default: tls in the key folder]
    #[arg(long)]
    credentials: Option<PathBuf>,
}

impl Node {
    async fn open(&self) -> Result<Client> {
        let folder = PathBuf::from(&self.node);
        match folder.is_dir() || !self.node.contains(':') {
            true => Client::open(&folder).await,
            false => tls::open(&self.node, &operator(self.credentials.clone())).await,
        }
    }

    async fn probe(&self) -> Result<Value> {
        let mut hcm = self.open().await?;
        let status = hcm.status().await?;
        if let Err(error) = hcm.claim(Duration::from_secs(1)).await {
            return Ok(
                json!({"status": status, "inspector": null, "busy": true, "failure": error}),
            );
        }
        let keys = Keys::load_or_create(&Keys::default_folder())?;
        let link = Link::connect(Box::new(hcm), &keys, LinkOptions::default()).await;
        let inspector = link.as_ref().ok().map(|Link { info, .. }| {
            let primitives: Vec<_> = info.primitives.iter().map(|one| &one.name).collect();
            json!({"cpus": info.cpus, "primitives": primitives})
        });
        Ok(json!({"status": status, "inspector": inspector, "busy": false, "failure": link.err()}))
    }
}

#[derive(clap::Args)]
struct Serve {
    #[arg(long, default_value = "127.0.0.1:7466")]
    listen: String,
    /// The folder that `certify` wrote
    #[arg(long)]
    credentials: PathBuf,
    /// A node's folder
    #[arg(long, required_unless_present = "snapshot", conflicts_with = "snapshot")]
    node: Option<PathBuf>,
    /// A snapshot, to serve with the hosted Inspector
    #[arg(long, requires = "hosted")]
    snapshot: Option<PathBuf>,
    /// The hosted Inspector's program
    #[arg(long)]
    hosted: Option<PathBuf>,
    /// The public root key for the hosted Inspector [default: root.pub in the key folder]
    #[arg(long)]
    key: Option<PathBuf>,
}

fn operator(given: Option<PathBuf>) -> PathBuf {
    given.unwrap_or_else(|| Keys::default_folder().join("tls"))
}

async fn serve(args: Serve, json: bool) -> Result<()> {
    let server = tls::Server::bind(&args.listen, &args.credentials).await?;
    let address = server.address();
    let ready = || match json {
        true => println!("{}", json!({ "address": address })),
        false => println!("The HCM listens on {address}."),
    };
    match (args.node, args.snapshot, args.hosted) {
        (Some(dir), _, _) => {
            // A wrong folder is found now. A node that goes down later may come back.
            Client::open(&dir).await?;
            ready();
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
            ready();
            server.run(|| std::future::ready(Ok(node.share()))).await;
        }
        _ => return Err(Error::new("there is nothing to serve", "Give --node or --snapshot.")),
    }
    Ok(())
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    match args.action {
        Action::Certify { output, host, days, credentials } => {
            let operator = operator(credentials);
            certificates::certify(&operator, &output, &host, days)?;
            let (output, operator) = (output.display().to_string(), operator.display().to_string());
            match json {
                true => println!("{}", json!({"server": output, "client": operator})),
                false => println!(
                    "The HCM's credentials are in {output}, and the daemons' in {operator}."
                ),
            }
            Ok(0)
        }
        Action::Serve(args) => {
            let mut terminate =
                signal(SignalKind::terminate()).explain("cannot handle signals", "")?;
            tokio::select! {
                outcome = serve(args, json) => outcome.map(|()| 0),
                _ = terminate.recv() => Ok(0),
                _ = tokio::signal::ctrl_c() => Ok(0),
            }
        }
        Action::Probe(node) => {
            node.probe().await.map(|document| println!("{document}")).map(|()| 0)
        }
        Action::Conform { node, reset } => {
            let keys = Keys::load_or_create(&Keys::default_folder())?;
            let verdicts = conformance::check(async || node.open().await, &keys, reset).await?;
            if json {
                println!("{}", json!({ "rules": verdicts }));
            }
            for verdict in verdicts.iter().filter(|_| !json) {
                match &verdict.failure {
                    None => println!("passed  {}", verdict.rule),
                    Some(why) => println!("failed  {}: {}", verdict.rule, why.escape_debug()),
                }
            }
            Ok(verdicts.iter().any(|verdict| verdict.failure.is_some()).into())
        }
    }
}
