//! Makes findings, with the symbols of their addresses and their values as text.

use rimm_wire::RecordKind;

use crate::{Entries, Finding, Item, Job, Ranges};

impl Job {
    /// `address` less the kernel base, if it lies in the image.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let offset = address.wrapping_sub(self.context.kernel.base);
        (offset < self.context.bundle.plan.target.size).then_some(offset)
    }

    pub fn symbol_at(&self, address: u64) -> Option<String> {
        self.context.bundle.symbols.describe(self.offset_of(address)?)
    }

    /// A number in hex, with its symbol if it is an address in the image.
    pub fn show_word(&self, word: u64) -> String {
        self.symbol_at(word)
            .map_or_else(|| format!("{word:#x}"), |name| format!("{word:#x} ({name})"))
    }

    /// A value as words where it can be some, else as bytes in hex.
    pub fn show_value(&self, item: &Item) -> String {
        match &words_of(item)[..] {
            [] => hex::encode(&item.value),
            words => Vec::from_iter(words.iter().map(|word| self.show_word(*word))).join(", "),
        }
    }

    /// A finding about `length` bytes at `address`, with the symbols that lie there.
    pub fn finding_at(&self, address: u64, length: u64, message: impl Into<String>) -> Finding {
        let symbols = &self.context.bundle.symbols;
        Finding {
            message: message.into(),
            address: Some(format!("{address:#x}")),
            symbols: self
                .offset_of(address)
                .map(|at| symbols.overlapping(at, length))
                .unwrap_or_default(),
            severity: self.check().severity,
            ..Finding::default()
        }
    }

    pub fn finding(&self, item: &Item, message: impl Into<String>) -> Finding {
        let mut finding = self.finding_at(item.key, item.length, message);
        // The key of a register or an MSR is its number, and no address.
        if item.kind == RecordKind::Value && item.cpu.is_some() && item.key >> 32 == 0 {
            finding.address = None;
        }
        Finding {
            cpu: item.cpu,
            label: Some(item.label.clone()).filter(|label| !label.is_empty()),
            found: (!item.value.is_empty() && !item.value_withheld).then(|| self.show_value(item)),
            words: words_of(item),
            ..finding
        }
    }

    /// The finding that a primitive itself reported, in its manifest's words.
    pub fn verdict(&self, item: &Item) -> Finding {
        let primitive = &self.context.bundle.plan.primitives[item.primitive];
        let inside = (item.code == Ranges::INSIDE_A_FUNCTION).then(|| Entries::INSIDE.into());
        let text = primitive.findings.get(usize::from(item.code)).cloned().or(inside);
        self.finding(
            item,
            text.unwrap_or_else(|| format!("finding {} of {}", item.code, primitive.name)),
        )
    }
}

/// None for a value that is no list of words.
fn words_of(item: &Item) -> Vec<u64> {
    let length = item.value.len();
    let is_words = length <= 8 || (length <= 64 && length.is_multiple_of(8));
    let words = (0..).map_while(|index| item.word(index));
    words.filter(|_| is_words && item.kind != RecordKind::Digests).collect()
}
