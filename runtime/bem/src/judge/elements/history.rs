//! What the rules of `track` make of two values of one element.

use rimm_bundle::{Column, Role};

use super::rows::{Cells, Table};

/// What a finding says of a value, and what comes before the recorded one, if `now` breaks the rule.
pub fn breach(role: Role, held: &[u64], now: &[u64]) -> Option<(&'static str, &'static str)> {
    let any = |wrong: fn(u64, u64) -> bool| held.iter().zip(now).any(|(a, b)| wrong(*a, *b));
    match role {
        Role::Fixed if held != now => Some(("has changed", "")),
        Role::NeverFalls if any(|held, now| now < held) => Some(("has fallen", "at least ")),
        Role::NeverRises if any(|held, now| now > held) => Some(("has risen", "at most ")),
        Role::NeverGains if any(|held, now| now & !held != 0) => {
            Some(("has gained a bit", "only bits of "))
        }
        Role::NeverLoses if any(|held, now| held & !now != 0) => {
            Some(("has lost a bit", "every bit of "))
        }
        _ => None,
    }
}

/// Whether what was recorded as `earlier` no longer binds the element.
pub fn starts_afresh(table: Table, earlier: &Cells, now: &Cells) -> bool {
    table.words(earlier, Role::UnlessChanged) != table.words(now, Role::UnlessChanged)
}

pub fn keeps_the_rules(table: Table, held: &Cells, now: &Cells) -> bool {
    let keeps = |(n, column): (usize, &Column)| breach(column.role, &held[n], &now[n]).is_none();
    starts_afresh(table, held, now) || table.columns.iter().enumerate().all(keeps)
}

/// The values that bind an element less, of two sightings. Of a fixed value, the later.
pub fn looser(table: Table, earlier: &Cells, later: &Cells) -> Cells {
    let cell = |(column, (earlier, later)): (&Column, (&Vec<u64>, &Vec<u64>))| {
        let words = earlier.iter().zip(later).map(|(&a, &b)| match column.role {
            Role::NeverFalls => a.min(b),
            Role::NeverRises => a.max(b),
            Role::NeverGains => a | b,
            Role::NeverLoses => a & b,
            _ => b,
        });
        words.collect()
    };
    table.columns.iter().zip(earlier.iter().zip(later)).map(cell).collect()
}
