//! When a kernel that was located counts as gone.

use std::sync::Arc;

use futures_util::FutureExt;
use rimm_bundle::Bundle;
use rimm_measure::{Context, Gap, Inbox, Item, Kernel, Measured};
use rimm_wire::Status;
use serde_json::json;

use crate::locate::is_gone;

const BASE: u64 = 0x20_0000;
const ROOT: u64 = 0x5000;
const ELSEWHERE: u64 = 0x60_0000;

/// What a CPU's anchors say, and what its page tables give for the root.
type Cpu = (Result<u64, Status>, Result<u64, Status>);
const RUNS_IT: Cpu = (Ok(BASE), Ok(ROOT));
/// A guest's registers are not the kernel's, and its page tables are refused.
const IN_GUEST: Cpu = (Ok(ELSEWHERE), Err(Status::CPU_IN_GUEST));

/// The kernel's identity can be read through `roots`.
fn gone(cpus: &[Cpu], roots: &[u64]) -> bool {
    gone_with(cpus, |root| Ok(roots.contains(&root).into()))
}

fn gone_with(cpus: &[Cpu], identity: impl Fn(u64) -> Result<u64, Status>) -> bool {
    let sample = include_bytes!("../../../tests/formats/version-1.bundle");
    let mut bundle = Bundle::parse(sample.to_vec()).unwrap();
    let steps = |code: &str| json!([{"primitive": 0, "parameters": code}]);
    let probe = |name, code| json!({"name": name, "steps": steps(code), "value": ["word", 0, 0]});
    let recipe = json!({
        "anchors": [probe("a", "00"), probe("b", "00")], "align": BASE, "root": probe("root", "01"),
        "identity": [{"name": "id", "steps": steps("02"), "digests": ["0100000000000000"]}],
    });
    bundle.plan.locate = serde_json::from_value(recipe).unwrap();
    let (inbox, kernel) = (Inbox::default(), Kernel { base: BASE, root: ROOT, levels: 4 });
    let mut test = Box::pin(is_gone(Context {
        bundle: Arc::new(bundle),
        kernel,
        cpus: cpus.len() as u16,
        priority: 0,
        check: None,
        inbox: inbox.clone(),
        patience: Default::default(),
        tags: Default::default(),
    }));
    loop {
        if let Some(gone) = (&mut test).now_or_never() {
            return gone;
        }
        for asked in inbox.lock().unwrap().drain(..) {
            let (anchor, root) = cpus[usize::from(asked.request.cpu.unwrap_or(0))];
            let identity = identity(asked.request.root & !0xfff);
            let mut answer = Measured::default();
            match [anchor, root, identity][usize::from(asked.request.parameters[0])] {
                Ok(word) => answer.items.push(Item::bare(0, word.to_le_bytes().into())),
                Err(status) => answer.gaps.push(Gap::refused(status, 0)),
            }
            asked.reply.send(answer).unwrap();
        }
    }
}

#[test]
fn a_kernel_that_no_cpu_uses_is_gone_though_its_memory_is_whole() {
    assert!(!gone(&[RUNS_IT; 2], &[ROOT]));
    assert!(gone(&[(Ok(ELSEWHERE), Ok(0x9000)); 2], &[ROOT, 0x9000]));
    assert!(gone(&[IN_GUEST, (Ok(ELSEWHERE), Err(Status::UNMAPPED))], &[ROOT]));
}

#[test]
fn another_kernel_in_the_same_place_is_noticed() {
    assert!(gone(&[RUNS_IT; 2], &[]));
}

#[test]
fn an_identity_that_was_not_measured_is_no_other_identity() {
    assert!(!gone_with(&[RUNS_IT; 2], |_| Err(Status::INCOMPLETE)));
    assert!(gone_with(&[RUNS_IT; 2], |_| Err(Status::UNMAPPED)));
}

#[test]
fn cpus_that_run_guests_do_not_make_it_gone() {
    assert!(!gone(&[IN_GUEST, RUNS_IT], &[ROOT]));
    assert!(!gone(&[IN_GUEST; 2], &[ROOT]));
}

#[test]
fn hooks_and_altered_page_tables_stay_findings() {
    assert!(!gone(&[(Ok(ELSEWHERE), Ok(ROOT)); 2], &[ROOT]));
    assert!(!gone(&[(Ok(BASE), Ok(0x9000)); 2], &[ROOT]));
}
