//! Makes, lists and undoes inert changes in a lab node.

use std::path::PathBuf;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_lab::Drill;
use rimm_lab::control::Lab;
use rimm_lab::drill::{Change, Place};
use rimm_lab::operand::resolve;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Change something in a lab node. With no change given, show its value.
    #[command(after_help = "Example: rimmd drill make register node cr0 --clear 'bit(16)'")]
    Make(Make),
    /// List the drills that have not been undone.
    #[command(after_help = "Example: rimm drill list node")]
    List {
        /// The node's folder.
        dir: PathBuf,
    },
    /// Put back what drills changed.
    #[command(after_help = "Example: rimm drill undo node")]
    Undo {
        /// The node's folder.
        dir: PathBuf,
        /// The number of the one drill to undo. With none, all are undone.
        #[arg(value_name = "NUMBER", value_parser = clap::value_parser!(u64).range(1..))]
        id: Option<u64>,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Memory,
    Physical,
    Register,
    Msr,
    Page,
}

#[derive(clap::Args)]
struct Make {
    /// The kind of place to change.
    kind: Kind,
    /// The node's folder.
    dir: PathBuf,
    /// The place to change: an address, a register's name or an MSR's index.
    what: String,
    /// Clear these bits.
    #[arg(long, value_name = "BITS", default_value = "0", hide_default_value = true)]
    clear: String,
    /// Set these bits.
    #[arg(long, value_name = "BITS", default_value = "0", hide_default_value = true)]
    set: String,
    /// Flip these bits.
    #[arg(long, value_name = "BITS", default_value = "0", hide_default_value = true)]
    xor: String,
    /// Replace every bit with this value.
    #[arg(long)]
    value: Option<String>,
    /// How many bytes of memory to change. The default is what the bits need, or else 8.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
    width: Option<u8>,
    /// The CPU whose register or MSR is meant.
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=0xFFFF))]
    cpu: u32,
}

async fn change(lab: &mut Lab, make: &Make) -> Result<Change> {
    let mut clear = resolve(lab, &make.clear).await?;
    let mut set = resolve(lab, &make.set).await?;
    let xor = resolve(lab, &make.xor).await?;
    if let Some(value) = &make.value {
        if clear | set | xor != 0 {
            let cause = "--value replaces every bit";
            return Err(Error::invalid(cause, "Leave out --clear, --set and --xor."));
        }
        (clear, set) = (u64::MAX, resolve(lab, value).await?);
    }
    let needed = (clear | set | xor).checked_ilog2().map_or(8, |bit| bit as usize / 8 + 1);
    let (width, cpu, root) = (make.width.map_or(needed, usize::from), make.cpu, None);
    let place = match make.kind {
        Kind::Memory => Place::Memory { address: resolve(lab, &make.what).await?, width, root },
        Kind::Physical => Place::Physical { address: resolve(lab, &make.what).await?, width },
        Kind::Page => Place::Page { address: resolve(lab, &make.what).await?, root },
        Kind::Register => Place::Register { name: make.what.to_ascii_lowercase(), cpu },
        Kind::Msr => {
            let index = u32::try_from(resolve(lab, &make.what).await?);
            Place::Msr {
                index: index.explain_as(
                    ErrorKind::Invalid,
                    "that is no MSR",
                    "An index has 32 bits.",
                )?,
                cpu,
            }
        }
    };
    Ok(Change { place, clear, set, xor })
}

fn show(drills: &[Drill], verb: &str, none: &str) {
    for drill in drills {
        let label = drill.id.map(|id| format!("{verb} {id}: ")).unwrap_or_default();
        drill.changes.iter().for_each(|change| say!("{label}{change}"));
    }
    if drills.is_empty() {
        say!("{none}");
    }
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let (drills, verb) = match args.action {
        Action::Make(make) => {
            let mut lab = Lab::open(&make.dir).await?;
            let change = change(&mut lab, &make).await?;
            let asked = change.clear | change.set | change.xor != 0;
            let drill = lab.drill(&[change], false).await?;
            if asked && drill.id.is_none() {
                let cause = format!("the drill changed nothing: {}", drill.changes[0]);
                return Err(Error::invalid(
                    cause,
                    "Choose bits that differ, and that the CPU has.",
                ));
            }
            (vec![drill], "drill")
        }
        Action::List { dir } => (Lab::open(&dir).await?.drills().await?, "drill"),
        Action::Undo { dir, id } => (Lab::open(&dir).await?.undo(id).await?, "undid drill"),
    };
    if json {
        crate::output::lines(json!({ "drills": drills }));
    } else {
        show(&drills, verb, "No drill stands.");
    }
    Ok(0)
}
