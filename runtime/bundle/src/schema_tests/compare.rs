//! Compares two JSON Schemas by what they allow, however each spells that.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};

/// One line for each difference, sorted. Types have the compiler's names.
///
/// The runtime may take null, or a wider range of numbers, where the compiler writes neither.
pub fn differences(compilers: &Value, runtimes: &Value) -> Vec<String> {
    let mut comparison =
        Comparison { compilers, runtimes, seen: HashSet::new(), found: BTreeSet::new() };
    comparison.values("Plan", compilers, runtimes);
    comparison.found.into_iter().collect()
}

struct Comparison<'a> {
    compilers: &'a Value,
    runtimes: &'a Value,
    /// The pairs that have been compared, as types may contain themselves.
    seen: HashSet<String>,
    found: BTreeSet<String>,
}

impl Comparison<'_> {
    fn values(&mut self, place: &str, compilers: &Value, runtimes: &Value) {
        let written = variants(self.compilers, compilers);
        let mut read = variants(self.runtimes, runtimes);
        for (name, written) in &written {
            match read.remove(name) {
                Some(read) => self.variant(place, written, &read),
                None => drop(self.found.insert(format!("{place}: only the compiler has {name}"))),
            }
        }
        let extra = read.keys().filter(|name| *name != "null");
        self.found.extend(extra.map(|name| format!("{place}: only the runtime has {name}")));
    }

    fn variant(&mut self, place: &str, written: &Value, read: &Value) {
        let place = written["name"].as_str().unwrap_or(place);
        if !self.seen.insert(format!("{place} {written} {read}")) {
            return;
        }
        let (ours, theirs) = (range(read), range(written));
        if written["type"] == "integer" && (theirs.0 < ours.0 || theirs.1 > ours.1) {
            self.found.insert(format!("{place}: the runtime holds {ours:?}, of {theirs:?}"));
        }
        for inner in ["items", "additionalProperties"] {
            if written[inner].is_object() || read[inner].is_object() {
                self.values(&format!("{place}[]"), &written[inner], &read[inner]);
            }
        }
        let length = |tuple: &Value| list(&tuple["prefixItems"]).len();
        for n in 0..length(written).max(length(read)) {
            self.values(
                &format!("{place}[{n}]"),
                &written["prefixItems"][n],
                &read["prefixItems"][n],
            );
        }
        let members = [written, read].map(|object| object["properties"].as_object());
        for name in members.into_iter().flatten().flat_map(|members| members.keys()) {
            let place = format!("{place}.{name}");
            let (theirs, ours) = (presence(written, name), presence(read, name));
            if theirs != ours {
                self.found
                    .insert(format!("{place}: {theirs} to the compiler, {ours} to the runtime"));
            }
            if let (Some(written), Some(read)) = (member(written, name), member(read, name)) {
                self.values(&place, written, read);
            }
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn member<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object["properties"].get(name)
}

/// Whether a member must be there, and if not, what stands for it.
fn presence(object: &Value, name: &str) -> String {
    let Some(member) = member(object, name) else { return "unknown".into() };
    match &member["default"] {
        _ if list(&object["required"]).contains(&json!(name)) => "required".into(),
        empty if [json!(null), json!([]), json!({})].contains(empty) => "optional".into(),
        default => format!("{default} by default"),
    }
}

fn range(integer: &Value) -> (i128, i128) {
    let (least, most) = match integer["format"].as_str() {
        Some("uint32") => (0, u32::MAX.into()),
        Some("int32") => (i32::MIN.into(), i32::MAX.into()),
        Some("int64" | "int") => (i64::MIN.into(), i64::MAX.into()),
        _ => (i64::MIN.into(), u64::MAX.into()),
    };
    let bound = |name: &str| integer[name].as_number()?.as_i128();
    (bound("minimum").unwrap_or(least), bound("maximum").unwrap_or(most))
}

/// Each shape that `schema` allows, by a name that is the same in both schemas.
fn variants(root: &Value, schema: &Value) -> BTreeMap<String, Value> {
    let shapes = shapes(root, schema);
    let objects = shapes.iter().filter(|shape| shape["type"] == "object").count();
    let mut variants = BTreeMap::new();
    for shape in shapes {
        let name = match (&shape["const"], shape["type"].as_str()) {
            (Value::Null, Some("object")) if objects > 1 => {
                let required = list(&shape["required"]).iter().filter_map(Value::as_str);
                format!("an object with {:?}", required.collect::<BTreeSet<_>>())
            }
            (Value::Null, name) => name.unwrap_or("anything").into(),
            (value, _) => value.to_string(),
        };
        // An object's `kind`, or a list's first item, makes a variant for each of its values.
        let tag_at = ["/properties/kind", "/prefixItems/0"]
            .into_iter()
            .find(|at| shape.pointer(at).is_some());
        let tags = tag_at.and_then(|at| shape.pointer(at)).map(|tag| self::shapes(root, tag));
        match tag_at.zip(tags.filter(|tags| tags.iter().all(|tag| !tag["const"].is_null()))) {
            Some((at, tags)) => variants.extend(tags.into_iter().map(|tag| {
                let (name, mut shape) = (format!("{name} for {}", tag["const"]), shape.clone());
                *shape.pointer_mut(at).unwrap() = tag;
                (name, shape)
            })),
            None => drop(variants.insert(name, shape)),
        }
    }
    variants
}

/// The same as schemas that have no reference, no choice and at most one type or value.
fn shapes(root: &Value, schema: &Value) -> Vec<Value> {
    let mut rest = schema.as_object().cloned().unwrap_or_default();
    rest.remove("$defs");
    let choices = if let Some(Value::String(reference)) = rest.remove("$ref") {
        rest.insert("name".into(), json!(reference.rsplit('/').next()));
        vec![root.pointer(&reference[1..]).unwrap().clone()]
    } else if let Some(choices) = rest.remove("anyOf").or_else(|| rest.remove("oneOf")) {
        list(&choices).to_vec()
    } else if let Some(values) = rest.remove("enum") {
        list(&values).iter().map(|value| json!({"const": value})).collect()
    } else if let Some(Value::Array(types)) = rest.get("type") {
        types.iter().map(|name| json!({"type": name})).collect()
    } else {
        return vec![rest.into()];
    };
    let rest = Value::from(rest);
    choices.iter().flat_map(|choice| shapes(root, &merged(&rest, choice))).collect()
}

/// What `outer` and `inner` say together.
fn merged(outer: &Value, inner: &Value) -> Value {
    let mut both = outer.clone();
    for (key, value) in inner.as_object().into_iter().flatten() {
        match (key.as_str(), &mut both[key], value.clone()) {
            ("properties", Value::Object(members), Value::Object(more)) => members.extend(more),
            ("required", Value::Array(names), Value::Array(more)) => names.extend(more),
            (_, old, new) => *old = new,
        }
    }
    both
}
