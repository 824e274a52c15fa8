//! The addresses and values of `rimm drill`: sums of products of numbers, `bit(N)` and `@symbol`.

use std::collections::HashMap;

use rimm_error::{Error, Result};

use crate::control::Lab;

const CURE: &str = "Write a number, bit(N) or @symbol, or a sum such as '@idt_table + 16*255'.";

fn number(text: &str) -> Option<u64> {
    let text = text.trim().replace('_', "").to_ascii_lowercase();
    if let Some(bit) = text.strip_prefix("bit(").and_then(|rest| rest.strip_suffix(')')) {
        return 1u64.checked_shl(bit.trim().parse().ok()?);
    }
    text.strip_prefix("0x").map_or(text.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
}

fn symbols(text: &str) -> impl Iterator<Item = &str> {
    text.split(['+', '-', '*']).filter_map(|factor| factor.trim().strip_prefix('@'))
}

fn evaluate(text: &str, addresses: &HashMap<&str, u64>) -> Option<u64> {
    let mut sum = 0u64;
    for terms in text.split('+') {
        for (n, term) in terms.split('-').enumerate() {
            let product = term.split('*').try_fold(1u64, |product, factor| {
                let symbol = factor.trim().strip_prefix('@');
                product.checked_mul(symbol.map_or(number(factor), |s| addresses.get(s).copied())?)
            })?;
            sum = if n == 0 { sum.wrapping_add(product) } else { sum.wrapping_sub(product) };
        }
    }
    Some(sum)
}

/// A drill asks the guest where its symbols are. A scan never does.
async fn address(lab: &mut Lab, name: &str) -> Result<u64> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c)) {
        return Err(Error::invalid(format!("{name:?} cannot be a symbol"), CURE));
    }
    let listing = lab.ask(&format!("grep -F ' {name}' /proc/kallsyms || true")).await?;
    let rows = listing.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let found: Vec<_> = rows.filter(|row| row.get(2) == Some(&name)).map(|row| row[0]).collect();
    match found[..] {
        [one] => u64::from_str_radix(one, 16).map_err(|_| Error::tool("kallsyms is garbled", "")),
        [] => Err(Error::not_found(
            format!("the guest has no symbol {name}"),
            "See its /proc/kallsyms.",
        )),
        _ => Err(Error::invalid(
            format!("the guest has {} symbols called {name}", found.len()),
            format!("Give one of their addresses: 0x{}.", found.join(", 0x")),
        )),
    }
}

pub async fn resolve(lab: &mut Lab, text: &str) -> Result<u64> {
    let mut addresses = HashMap::new();
    for name in symbols(text) {
        addresses.insert(name, address(lab, name).await?);
    }
    evaluate(text, &addresses)
        .ok_or_else(|| Error::invalid(format!("{text:?} is not a value"), CURE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operands_are_sums_of_products() {
        let value = |text| evaluate(text, &HashMap::from([("idt", 0x1000)]));
        assert_eq!(value("@idt + 16*255 - 1"), Some(0x1fef));
        assert_eq!(value("0XC000_0082"), Some(0xc000_0082));
        assert_eq!(value("bit(20)+bit(0)"), Some(0x10_0001));
        for bad in ["", "1+", "-1", "bit(64)", "0x", "ten", "@other", "0x10000000000000000"] {
            assert_eq!(value(bad), None, "{bad}");
        }
    }
}
