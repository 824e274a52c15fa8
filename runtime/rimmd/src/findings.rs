//! A finding as one line of text.

use rimm_bem::Finding;

const SYMBOLS_SHOWN: usize = 3;

pub fn finding_line(finding: &Finding) -> String {
    let Finding { address, symbols, label, owner, cpu, message, expected, found, .. } = finding;
    let mut place: Vec<_> =
        address.iter().chain(symbols.iter().take(SYMBOLS_SHOWN)).cloned().collect();
    if symbols.len() > SYMBOLS_SHOWN {
        place.push(format!("(and {} more)", symbols.len() - SYMBOLS_SHOWN));
    }
    place.extend(label.clone().into_iter().chain(cpu.map(|cpu| format!("CPU {cpu}"))));
    let mut line =
        if place.is_empty() { message.clone() } else { format!("{}: {message}", place.join(" ")) };
    for (name, value) in [("expected", expected), ("found", found), ("owner", owner)] {
        line.extend(value.iter().map(|value| format!("; {name} {value}")));
    }
    line
}
