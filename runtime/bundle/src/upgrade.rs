//! Completes the Checks of a Bundle whose compiler did not list their bounds.

use crate::{Bound, Check, EmptyStatus, Expr, Plan, Primitive, Rule, Step};

impl Plan {
    pub(crate) fn upgrade(&mut self) {
        for check in self.checks.iter_mut().filter(|check| check.bounds.is_none()) {
            measure_every_range(check, &self.primitives);
            let bounds = (0..check.steps.len()).filter_map(|n| bound(check, n, &self.primitives));
            check.bounds = Some(bounds.collect());
        }
    }
}

/// That compiler left `each` off a span made by `ranges(...)`, which then meant the first alone.
fn measure_every_range(check: &mut Check, primitives: &[Primitive]) {
    let Some((last, before)) = check.steps.split_last_mut() else { return };
    let Some(span) = last.span.as_ref().filter(|_| last.each.is_none()) else { return };
    let Expr::Word { step, index: 0 } = span.start else { return };
    if span.length == (Expr::Word { step, index: 1 })
        && uses(before.get(step), "rimm/walk", primitives)
    {
        last.each = Some(step);
        check.fingerprint.push_str("+each");
    }
}

fn uses(step: Option<&Step>, name: &str, primitives: &[Primitive]) -> bool {
    step.and_then(|step| primitives.get(step.primitive)).is_some_and(|used| used.name == name)
}

fn bound(check: &Check, index: usize, primitives: &[Primitive]) -> Option<Bound> {
    let (steps, step) = (&check.steps, &check.steps[index]);
    let guard = |name: &str, one_boot| {
        Some(Bound { name: name.into(), rule: Rule::Guard { step: index, one_boot } })
    };
    let skips = step.if_empty.as_ref().is_some_and(|rule| rule.status == EmptyStatus::Skipped);
    if check.guard() == Some(index) {
        return guard("its `when`", false);
    } else if skips && index + 1 == steps.len() {
        return guard("an empty list", true);
    }
    let length = &step.span.as_ref().filter(|_| step.each.is_none())?.length;
    let rule = Rule::Least { value: length.clone() };
    let read =
        length.words().iter().any(|(step, _)| uses(steps.get(*step), "rimm/value", primitives));
    read.then(|| Bound { name: "the length of its range".into(), rule })
}
