//! `rimmd`: everything that talks to a node. Each verb is one file in `verbs/`.

mod verbs;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(version, about = "The rimmkit runtime: scans and monitors nodes")]
struct Cli {
    /// Print one JSON document on standard output.
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    verb: verbs::Verb,
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    // A log on a full disk must not end the daemon.
    let log = tracing_subscriber::fmt().log_internal_errors(false);
    log.with_writer(std::io::stderr).with_target(false).init();
    match cli.verb.run(cli.json).await {
        Ok(status) => ExitCode::from(status),
        Err(error) if cli.json => {
            println!("{}", serde_json::json!({ "error": error }));
            ExitCode::from(2)
        }
        Err(error) => {
            eprintln!("error: {}", error.cause);
            if !error.cure.is_empty() {
                eprintln!("help: {}", error.cure);
            }
            ExitCode::from(2)
        }
    }
}
