//! `rimmd impact`: the load of `rimm impact`.
//!
//! It prints `ready` once the handshake is over, so that the handshake's own SMIs disturb no
//! workload. It then raises SMIs at a steady rate until standard input ends, and prints its totals.

use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rimm_bem::{Keys, Link, LinkOptions};
use rimm_error::{Error, Result};
use rimm_wire::{Bin, NO_CPU, Status, Task};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{MissedTickBehavior, interval};

const HOLD: &str = "rimm/hold";

#[derive(clap::Args)]
pub struct Args {
    /// A lab node whose firmware has the `hold` primitive.
    #[arg(long, value_name = "DIR")]
    node: PathBuf,
    /// How many microseconds each SMI lasts.
    #[arg(long, value_name = "N")]
    duration_us: u32,
    /// The microseconds from the start of one SMI to the start of the next.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    period_us: u32,
}

fn holding_bin(link: &Link, duration_us: u32) -> Result<Bin> {
    let Some(index) = link.info.primitives.iter().position(|known| known.name == HOLD) else {
        let cure = "Run `rimm impact`, which boots a node that has it.";
        return Err(Error::unsupported(format!("this firmware has no {HOLD}"), cure));
    };
    // The core keeps a part of the budget back for sealing.
    let longest_us = link.info.max_bin_us / 5 * 4;
    if duration_us > longest_us {
        let cause = format!("this firmware cannot hold for more than {longest_us} µs");
        return Err(Error::limit(cause, "Ask for a shorter SMI."));
    }
    let task = Task {
        primitive: index as u16,
        cpu: NO_CPU,
        parameters: duration_us.to_le_bytes().to_vec(),
        ..Task::default()
    };
    Ok(Bin { budget_us: link.info.max_bin_us, options: Bin::ONE_CPU, tasks: vec![task] })
}

pub async fn run(args: Args, _json: bool) -> Result<u8> {
    let keys = Keys::load_or_create(&Keys::default_folder())?;
    let hcm = rimm_hcm::connect(&args.node).await?;
    let mut link = Link::connect(hcm, &keys, LinkOptions::default()).await?;
    let bin = holding_bin(&link, args.duration_us)?;
    link.run(&Bin { tasks: Vec::new(), ..bin.clone() }).await?;

    let (end, mut ended) = oneshot::channel();
    std::thread::spawn(move || end.send(std::io::stdin().read_to_end(&mut Vec::new())));
    say!("ready");

    let mut ticks = interval(Duration::from_micros(args.period_us.into()));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let began = Instant::now();
    let (mut smis, mut held_ns) = (0u64, 0u64);
    loop {
        // Ending on a tick makes the time a whole number of periods.
        ticks.tick().await;
        if smis > 0 && ended.try_recv().is_ok() {
            break;
        }
        let result = link.run(&bin).await?;
        if let Some(task) = result.tasks.iter().find(|task| task.status != Status::OK) {
            return Err(Error::unmeasured(task.status.describe(task.detail), ""));
        }
        smis += 1;
        held_ns += u64::from(result.elapsed_ns);
    }
    let wall_ns = began.elapsed().as_nanos() as u64;
    crate::output::lines(json!({ "smis": smis, "held_ns": held_ns, "wall_ns": wall_ns }));
    Ok(0)
}
