//! Looks up what a judge has found in the site file.

use rimm_wire::RecordKind;

use crate::{Approval, Item, Job};

/// A word from here up may be an address, which no setting is.
const ADDRESSES: u64 = 0xff00 << 48;

impl Job {
    /// What the site file says of this content, in a finding of this Check.
    pub fn approval(&self, content: String) -> Approval {
        let check = format!("{}.{}", self.check().pack, self.check().name);
        let terms = self.waivers.site.approval(&check, &content).map(|entry| &entry.terms);
        Approval { content: Some(content), ..Approval::default() }.named(&check, terms)
    }

    /// The same for a module, with the `content` of its file if it has one.
    pub fn module_approval(&self, name: &str, content: Option<&str>) -> Approval {
        let entry = content.and_then(|content| self.waivers.site.approval("", content));
        let (module, content) = (Some(name.into()), content.map(String::from));
        Approval { module, content, ..Approval::default() }.named("", entry.map(|e| &e.terms))
    }

    /// The same for a record that is a setting: a number or a text in a variable of the image.
    pub fn setting_approval(&self, item: &Item) -> Option<Approval> {
        let is_bare = item.cpu.is_none() && item.label.is_empty() && !item.value_withheld;
        let name =
            self.symbol_at(item.key).filter(|_| is_bare && item.kind == RecordKind::Value)?;
        let text = str::from_utf8(&item.value).ok().filter(|text| !text.contains(char::is_control));
        let number = item.word(0).filter(|word| item.value.len() == 8 && *word < ADDRESSES);
        let value = text.map(|text| format!("{text:?}")).or(number.map(|n| n.to_string()))?;
        Some(self.approval(format!("{name} = {value}")))
    }
}
