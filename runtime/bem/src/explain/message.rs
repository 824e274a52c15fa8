//! Fills in the `message` of a Check.

use rimm_measure::Finding;

/// One pass, so that braces in a label stay as they are. What a finding lacks shows as `?`.
pub fn fill(template: &str, finding: &Finding) -> String {
    let (mut text, mut rest) = (String::new(), template);
    while let Some(brace) = rest.find(['{', '}']) {
        text += &rest[..brace];
        rest = &rest[brace..];
        let name = rest.strip_prefix('{').and_then(|inner| Some(inner.split_once('}')?.0));
        let taken = match name.and_then(|name| Some((name, fact(name, finding)?))) {
            Some((name, fact)) => {
                text += fact.as_deref().unwrap_or("?");
                name.len() + 2
            }
            None => {
                text += &rest[..1];
                1 + usize::from(rest[1..].starts_with(&rest[..1]))
            }
        };
        rest = &rest[taken..];
    }
    text + rest
}

/// None for a name that is no placeholder.
fn fact(name: &str, finding: &Finding) -> Option<Option<String>> {
    let place = || finding.explanation.as_ref()?.place.as_ref()?.name.clone();
    Some(match name {
        "address" => finding.address.clone(),
        "cpu" => finding.cpu.map(|cpu| cpu.to_string()),
        "expected" => finding.expected.clone(),
        "found" => finding.found.clone(),
        "label" => finding.label.clone(),
        "owner" => finding.owner.clone(),
        "symbol" => place().or_else(|| finding.symbols.first().cloned()),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_text_and_a_doubled_brace_is_a_brace() {
        let finding = Finding { label: Some("{cpu}é".into()), cpu: Some(1), ..Finding::default() };
        let filled = fill("{label} on {cpu}, {found} {{cpu}} {{{cpu}}} {later} {", &finding);
        assert_eq!(filled, "{cpu}é on 1, ? {cpu} {1} {later} {");
    }
}
