//! Text for terminals.

use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;

/// An enum's name as JSON spells it.
pub fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

/// Whether a character can end a line, command a terminal or reorder what it shows.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, escape: fn(char) -> String) -> String {
    text.chars().map(|c| if is_active(c) { escape(c) } else { c.to_string() }).collect()
}

/// Text from a pack or a node, with control characters shown instead of obeyed.
pub fn plain(text: &str) -> String {
    escaped(text, |c| c.escape_default().to_string())
}

/// JSON that is one line for every reader. JSON itself escapes only the first 32 characters.
pub fn json_line(value: &serde_json::Value) -> String {
    escaped(&value.to_string(), |c| format!("\\u{:04x}", u32::from(c)))
}

/// RFC 3339, to the second.
pub fn time(ms: i64) -> String {
    let at = UNIX_EPOCH + Duration::from_millis(ms.clamp(0, 253_402_300_799_000) as u64);
    humantime::format_rfc3339_seconds(at).to_string()
}

pub fn ago(ms: Option<i64>, now_ms: i64) -> String {
    match ms.map(|ms| (now_ms - ms).max(0) / 1000) {
        None => "never".into(),
        Some(s @ ..120) => format!("{s} s ago"),
        Some(s @ ..7200) => format!("{} min ago", s / 60),
        Some(s @ ..172_800) => format!("{} h ago", s / 3600),
        Some(s) => format!("{} days ago", s / 86_400),
    }
}

/// Aligned columns under a heading.
pub fn table<const N: usize>(
    head: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| plain(&cell)));
    let rows: Vec<_> = std::iter::once(head.map(String::from)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|n| rows.iter().map(|row| row[n].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}  ", " ".repeat(width - cell.chars().count())));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
