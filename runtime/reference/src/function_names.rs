//! The names of a module's functions, for whoever explains a finding.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rimm_bundle::Bundle;

use crate::object::Object;

/// Keeps each Reference decoded once it has been asked about.
pub struct FunctionNames<'a> {
    bundle: &'a Bundle,
    objects: Mutex<HashMap<String, Option<Arc<Object>>>>,
}

impl<'a> FunctionNames<'a> {
    pub fn new(bundle: &'a Bundle) -> Self {
        Self { bundle, objects: Mutex::default() }
    }

    /// The function that holds `offset` in a section's Reference, and how far into it that is.
    pub fn at(&self, section: &str, offset: u64) -> Option<(String, u64)> {
        let mut objects = self.objects.lock().expect("nothing panics under this lock");
        let load = || Object::load(self.bundle, section).ok().flatten();
        let object = objects.entry(section.into()).or_insert_with(load).as_ref();
        let object = object.filter(|object| offset < object.content.len() as u64)?;
        let (start, name) = object.functions_in(&(offset..offset + 1)).next()?;
        Some((name.clone(), offset - start))
    }
}
