//! `rimmd`: everything that talks to a node. Each verb is one file in `verbs/`.

// All printing goes through `output`.
#![deny(clippy::print_stdout, clippy::print_stderr)]

#[macro_use]
mod output;
mod evidence_file;
mod findings;
mod outcome;
mod source;
mod verbs;

use clap::Parser;
use tracing_appender::non_blocking::WorkerGuard;

#[derive(Parser)]
#[command(version, about = "The rimmkit runtime, which scans and monitors nodes")]
#[command(after_help = "Example: rimmd run rimmd.toml")]
struct Cli {
    /// Print one JSON document on standard output.
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    verb: verbs::Verb,
}

#[tokio::main]
async fn main() {
    // Returning would wait for any blocking task that hangs.
    std::process::exit(run().await.into())
}

/// A daemon's log is written by a thread of its own, so that a stalled reader stops no measuring.
fn start_log(verb: &verbs::Verb) -> Option<WorkerGuard> {
    let log = tracing_subscriber::fmt().with_target(false);
    if let verbs::Verb::Run(_) = verb {
        let (writer, flushes) = tracing_appender::non_blocking(output::Log);
        log.with_writer(writer).init();
        return Some(flushes);
    }
    log.with_writer(|| output::Log).init();
    None
}

async fn run() -> u8 {
    let (result, json) = match Cli::try_parse() {
        Ok(cli) => {
            let _log = start_log(&cli.verb);
            (cli.verb.run(cli.json).await, cli.json)
        }
        Err(usage) if usage.use_stderr() => usage.exit(),
        Err(help) => {
            output::bytes(help.to_string().as_bytes());
            (Ok(0), false)
        }
    };
    match result.and_then(|status| output::delivered().map(|()| status)) {
        Ok(status) => status,
        Err(error) => {
            if json {
                output::lines(serde_json::json!({ "error": error }));
            }
            if !json || output::delivered().is_err() {
                output::error(&error);
            }
            2
        }
    }
}
