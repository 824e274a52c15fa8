//! What a session makes of the Inspector's test of its board.

use rimm_bundle::Check;
use rimm_error::{Error, Result};
use rimm_measure::CheckStatus;
use rimm_wire::{Board, Status};

use crate::CheckReport;
use crate::dispatch::Refusals;

/// Fails for a board on which no kernel can be measured.
pub fn require_fit(board: &Board) -> Result<()> {
    if board.forbidden {
        return Err(Error::unsupported(
            Status::FORBIDDEN.describe(0),
            "Build the firmware with PcdCpuSmmRestrictedMemoryAccess set to FALSE, as \
             Rimm.dsc.inc does, and with SMM profiling off.",
        ));
    }
    if board.state_failed {
        return Err(Error::unsupported(
            "the save state failed the firmware's test at boot, so no register can be read",
            "Set PcdRimmSaveStateLayout to suit the processor. The porting guide says more.",
        ));
    }
    Ok(())
}

/// Says which part of what a Check judges was not measured. Its earlier steps only lead there.
pub fn note_unsaved(report: &mut CheckReport, check: &Check, refusals: &Refusals) {
    let judged = check.steps.last().map(|step| step.primitive);
    if !matches!(report.status, CheckStatus::Error | CheckStatus::Skipped) {
        for (_, register) in refusals.unsaved.iter().filter(|(by, _)| Some(*by) == judged) {
            let unsaved = Status::NOT_SAVED.describe(*register);
            report.remark(&format!("{unsaved}, so that was not measured"));
        }
    }
}
