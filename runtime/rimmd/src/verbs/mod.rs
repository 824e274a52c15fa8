//! The verbs. Each module has `Args` and `run`, which returns the exit status.
//!
//! `rimm` takes these options, their help and their examples from here, by way of `describe`.
//! After changing one, run compiler/tests/cli/test_reference.py with `RIMM_UPDATE=1`.

macro_rules! verbs {
    ($($(#[$attribute:meta])* $variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Verb {
            $($(#[$attribute])* $variant(Box<$module::Args>),)*
        }

        impl Verb {
            pub async fn run(self, json: bool) -> rimm_error::Result<u8> {
                match self {
                    $(Self::$variant(args) => $module::run(*args, json).await,)*
                }
            }
        }
    };
}

mod alerts;
mod baseline;
mod bench;
mod check;
mod describe;
mod drill;
mod eval;
mod hcm;
mod impact;
mod keys;
mod lab;
mod node;
mod ocsf;
mod run;
mod scan;
mod sim;
mod site;
mod status;
mod test;
mod verify;

verbs! {
    /// List, acknowledge and resolve a daemon's alerts.
    #[command(after_help = "Example: rimm alerts --config rimmd.toml")]
    Alerts => alerts,
    /// Show, accept, export and import baselines.
    #[command(after_help = "Example: rimm baseline show --node node")]
    Baseline => baseline,
    /// Measure what Bins cost.
    #[command(after_help = "Example: rimmd bench bench.bundle --workload core.bundle --node node")]
    Bench => bench,
    /// Validate a daemon's config.
    #[command(after_help = "Example: rimmd check rimmd.toml")]
    Check => check,
    /// Print every verb and option as JSON.
    #[command(hide = true)]
    Describe => describe,
    /// Make or undo an inert change in a lab node, to see a Check catch it.
    #[command(after_help = "Example: rimm drill register node cr0 --clear 'bit(16)'")]
    Drill => drill,
    /// Run the steps that `rimm eval` sends on standard input, and print their records as JSON.
    #[command(after_help = "Example: rimmd eval primitives.bundle --node node")]
    Eval => eval,
    /// Serve a node to daemons, attach an in-band one, or test a transport.
    #[command(after_help = "Example: rimm hcm serve --credentials bmc7 --node node")]
    Hcm => hcm,
    /// Hold a lab node in SMM at a steady rate.
    #[command(after_help = "Example: rimmd impact --node node --duration-us 5000 --period-us 50000")]
    Impact => impact,
    /// Create and rotate the root key and the BEM key.
    #[command(after_help = "Example: rimm keys init")]
    Keys => keys,
    /// Boot and drive a node in QEMU, with real SMM.
    #[command(after_help = "Example: rimm lab up node --kernel vmlinuz")]
    Lab => lab,
    /// Add, list, remove and enrol the nodes of a fleet.
    #[command(after_help = "Example: rimm node list --config rimmd.toml")]
    Node => node,
    /// Convert a report or alerts on standard input to OCSF.
    #[command(hide = true)]
    Ocsf => ocsf,
    /// Monitor the nodes of a config until stopped.
    #[command(after_help = "Example: rimmd run rimmd.toml")]
    Run => run,
    /// Measure every Check of a Bundle once, and print the report as JSON.
    #[command(after_help = "Example: rimmd scan core.bundle --node node")]
    Scan => scan,
    /// Simulate the scheduler. Give a LIST several values, with commas between, to compare them.
    #[command(after_help = "Example: rimm sim --policy pq,pqba --seed 1")]
    Sim => sim,
    /// Validate a site file, and list its entries. Exits 1 if one has expired.
    #[command(after_help = "Example: rimm site --site rimm-site.toml")]
    Site => site,
    /// Show a daemon's nodes. Exits 1 if an alert is open, and 2 if something is not verified.
    #[command(after_help = "Example: rimm status --config rimmd.toml")]
    Status => status,
    /// Run a Bundle's tests, and print the report as JSON.
    #[command(after_help = "Example: rimmd test core.bundle --node node")]
    Test => test,
    /// Verify a scan's evidence offline, with public keys alone, and exit as the scan did.
    #[command(after_help = "Example: rimm verify scan.evidence --root root.pub")]
    Verify => verify,
}
