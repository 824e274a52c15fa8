//! Reads the rest of the labels that the Inspector had to cut, for the findings that bear them.

use futures_util::future::join_all;
use rimm_bundle::WholeLabel;
use rimm_measure::{Context, Finding, Job, parse_address};

/// The Inspector cuts a label to this many bytes.
const CUT_AT: usize = 64;
/// No path is longer.
const LONGEST: usize = 4096;

/// A label that cannot be read whole ends in an ellipsis.
pub async fn complete(job: &Job, findings: &mut [Finding]) {
    let Some(recipe) = &job.check().whole_label else { return };
    let completions = findings.iter_mut().map(|finding| async move {
        let label = finding.label.as_mut().filter(|label| label.len() >= CUT_AT)?;
        let key = parse_address(finding.address.as_ref()?)?;
        let whole = read(&job.context, recipe, key).await;
        // The cut may have split a character, and the name may have changed since.
        let start = label.trim_end_matches(char::REPLACEMENT_CHARACTER);
        *label = whole.filter(|whole| whole.starts_with(start)).unwrap_or(format!("{start}…"));
        Some(())
    });
    join_all(completions.collect::<Vec<_>>()).await;
}

/// Whether a label that has been through [`complete`] is all of the text.
pub fn is_whole(job: &Job, label: &str) -> bool {
    let was_read = label.len() < CUT_AT || job.check().whole_label.is_some();
    was_read && !label.ends_with('…') && !label.contains(char::REPLACEMENT_CHARACTER)
}

async fn read(context: &Context, recipe: &WholeLabel, key: u64) -> Option<String> {
    let run = context.run_given(&recipe.place.steps, None, None, Some(key)).await;
    let place = run.complete().ok()?.evaluate(&recipe.place.value).ok()?;
    let mut text = Vec::new();
    while text.len() <= LONGEST {
        let next = place.checked_add(text.len() as u64)?;
        let run = context.run_given(&recipe.read, None, None, Some(next)).await;
        let part = run.items().first().filter(|item| !item.value_withheld)?;
        if part.value.is_empty() {
            return Some(String::from_utf8_lossy(&text).into_owned());
        }
        text.extend(&part.value);
    }
    None
}
