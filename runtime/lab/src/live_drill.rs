//! Makes and undoes drills in a running lab node.

use rimm_error::{Error, Result};

use crate::boot::Boot;
use crate::drill::{self, Applied, Change};
use crate::halted::Halted;
use crate::open_drills::Drill;

async fn apply(boot: &Boot, changes: &[Change]) -> Result<Vec<Applied>> {
    let mut halted = Halted::enter(boot).await?;
    let applied = drill::apply(&mut halted, changes).await;
    halted.leave().await.and(applied)
}

pub(crate) async fn make(boot: &Boot, changes: &[Change]) -> Result<Drill> {
    let mut drills = boot.drills.lock().await;
    let mut drill = Drill { id: None, changes: apply(boot, changes).await? };
    if drill.changes.iter().any(|change| change.old != change.new) {
        drills.made += 1;
        drill.id = Some(drills.made);
        drills.open.push(drill.clone());
    }
    Ok(drill)
}

/// Undoes the drill `id`, or all of them, newest first. Returns those that it undid.
pub(crate) async fn undo(boot: &Boot, id: Option<u64>) -> Result<Vec<Drill>> {
    let mut drills = boot.drills.lock().await;
    let (chosen, kept): (Vec<_>, Vec<_>) =
        drills.open.iter().cloned().partition(|drill| id.is_none() || drill.id == id);
    if let Some(id) = id {
        let Some(drill) = chosen.first() else {
            let cause = format!("no drill {id} stands in this boot");
            return Err(Error::not_found(cause, "See `rimm drill list DIR`."));
        };
        // A later drill on the same place would bring this one's change back when it is undone.
        if let Some(later) = kept.iter().find(|other| other.id > drill.id && overlap(drill, other))
        {
            let cause = format!("drill {} changed the same place since", later.id.unwrap_or(0));
            return Err(Error::invalid(cause, "Undo that one first."));
        }
    }
    if !chosen.is_empty() {
        let applied: Vec<_> = chosen.iter().flat_map(|drill| drill.changes.clone()).collect();
        apply(boot, &drill::undoing(&applied)).await?;
    }
    drills.open = kept;
    Ok(chosen)
}

fn overlap(one: &Drill, other: &Drill) -> bool {
    use drill::Place::Physical;
    let others = drill::undoing(&other.changes);
    drill::undoing(&one.changes).iter().any(|a| {
        others.iter().any(|b| match (&a.place, &b.place) {
            (Physical { address: x, width: w }, Physical { address: y, width: v }) => {
                *x < y + *v as u64 && *y < x + *w as u64
            }
            (x, y) => x == y && a.clear & b.clear != 0,
        })
    })
}
