//! One record as a baseline holds it. The parent module describes its name and value.

use rimm_measure::Item;

pub struct Entry<'a> {
    pub name: String,
    pub value: Vec<u8>,
    pub item: &'a Item,
    /// The Check's values are narrower than an address.
    pub narrow: bool,
}
