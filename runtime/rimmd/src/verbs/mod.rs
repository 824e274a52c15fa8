//! The verbs. Each module has `Args` and `run`, which returns the exit status.

macro_rules! verbs {
    ($(#[doc = $doc:literal] $variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Verb {
            $(#[doc = $doc] $variant(Box<$module::Args>),)*
        }

        impl Verb {
            pub async fn run(self, json: bool) -> rimm_wire::Result<u8> {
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
mod drill;
mod hcm;
mod impact;
mod keys;
mod lab;
mod node;
mod run;
mod scan;
mod sim;
mod status;
mod test;
mod verify;

verbs! {
    /// List and acknowledge a daemon's alerts
    Alerts => alerts,
    /// Show, accept, export and import baselines
    Baseline => baseline,
    /// Measure the cost of Bins
    Bench => bench,
    /// Validate a daemon's config
    Check => check,
    /// Make or undo an inert change in a lab node
    Drill => drill,
    /// Run a Host Communications Manager
    Hcm => hcm,
    /// Hold a lab node in SMM at a steady rate
    Impact => impact,
    /// Create and rotate keys
    Keys => keys,
    /// Boot and drive a lab node
    Lab => lab,
    /// Manage the nodes of a fleet
    Node => node,
    /// Monitor nodes continuously
    Run => run,
    /// Run a Bundle's Checks once
    Scan => scan,
    /// Simulate the scheduler
    Sim => sim,
    /// Show a daemon's nodes
    Status => status,
    /// Run a Bundle's tests
    Test => test,
    /// Verify a file of signed evidence
    Verify => verify,
}
