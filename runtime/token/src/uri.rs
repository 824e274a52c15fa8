//! The `pkcs11:` URI of a key.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use rimm_error::{Error, Result};

const SCHEME: &str = "pkcs11:";
const CURE: &str =
    "Write it as 'pkcs11:token=TOKEN;object=KEY?module-path=/LIBRARY.so&pin-source=/FILE'.";
const OF_THE_OBJECT: [&str; 3] = ["object", "id", "type"];
const OF_THE_QUERY: [&str; 2] = ["module-path", "pin-source"];
pub(crate) const OF_THE_TOKEN: [&str; 9] = [
    "token",
    "manufacturer",
    "model",
    "serial",
    "slot-id",
    "slot-description",
    "slot-manufacturer",
    "library-description",
    "library-manufacturer",
];

#[derive(Clone, Debug)]
pub struct Uri {
    text: String,
    attributes: BTreeMap<String, Vec<u8>>,
    pub(crate) module: PathBuf,
    pub(crate) pin_file: Option<PathBuf>,
}

fn wrong(what: impl fmt::Display) -> Error {
    Error::invalid(format!("the PKCS #11 URI {what}"), CURE)
}

fn attribute(pair: &str, known: &[&str]) -> Result<(String, Vec<u8>)> {
    let (name, value) = pair.split_once('=').ok_or_else(|| wrong("has a part with no `=`"))?;
    let name = name.trim().to_ascii_lowercase();
    if !known.contains(&name.as_str()) {
        return Err(wrong(format!("has {name:?} where only these may be: {}", known.join(", "))));
    }
    Ok((name, percent_decode_str(value).collect()))
}

fn absolute(name: &str, value: &[u8]) -> Result<PathBuf> {
    let path = [&b"file://"[..], b"file:"].iter().find_map(|scheme| value.strip_prefix(*scheme));
    let path = PathBuf::from(OsStr::from_bytes(path.unwrap_or(value)));
    if path.is_absolute() { Ok(path) } else { Err(wrong(format!("needs a full path in {name}"))) }
}

impl Uri {
    /// `None` if `text` is something else, such as a path or a PEM file.
    pub fn parse(text: &[u8]) -> Option<Result<Self>> {
        let text = str::from_utf8(text).ok()?.trim();
        let (scheme, rest) = text.split_at_checked(SCHEME.len())?;
        scheme.eq_ignore_ascii_case(SCHEME).then(|| Self::of(text, rest))
    }

    fn of(text: &str, rest: &str) -> Result<Self> {
        if rest.to_ascii_lowercase().contains("pin-value") {
            return Err(Error::invalid(
                "the PKCS #11 URI holds a PIN, where others could read it",
                "Put the PIN in a file that only you can read, and name that with pin-source=/FILE.",
            ));
        }
        if rest.contains(char::is_control) {
            return Err(wrong("is not one line"));
        }
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let of_the_path = [&OF_THE_TOKEN[..], &OF_THE_OBJECT].concat();
        let mut attributes = BTreeMap::new();
        for (part, separator, known) in [(path, ';', &of_the_path[..]), (query, '&', &OF_THE_QUERY)]
        {
            for pair in part.split(separator).filter(|pair| !pair.is_empty()) {
                let (name, value) = attribute(pair, known)?;
                if attributes.insert(name.clone(), value).is_some() {
                    return Err(wrong(format!("has {name} twice")));
                }
            }
        }
        let path_in = |name| attributes.get(name).map(|value| absolute(name, value)).transpose();
        let module = path_in("module-path")?.ok_or_else(|| wrong("has no module-path"))?;
        let pin_file = path_in("pin-source")?;
        if !["object", "id"].iter().any(|name| attributes.contains_key(*name)) {
            return Err(wrong("names no key: it has neither object nor id"));
        }
        if attributes.get("type").is_some_and(|kind| kind != b"private" && kind != b"public") {
            return Err(wrong("has a type that is not a key's"));
        }
        Ok(Self { text: text.into(), attributes, module, pin_file })
    }

    /// As it was given.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn get(&self, name: &str) -> Option<&[u8]> {
        self.attributes.get(name).map(Vec::as_slice)
    }
}

/// What a message calls the key.
impl fmt::Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = self.get("object").or(self.get("id")).unwrap_or_default();
        write!(f, "the key \"{}\" in the ", name.escape_ascii())?;
        match self.get("token") {
            Some(token) => write!(f, "token \"{}\"", token.escape_ascii()),
            None => write!(f, "PKCS #11 token"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Uri> {
        Uri::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn a_uri_as_other_tools_print_it_is_read() {
        for source in ["/p%20in", "file:/p%20in", "file:///p%20in"] {
            let path = "model=SoftHSM%20v2;token=a%3Bb;id=%01%fF;object=bem;type=private";
            let uri = parse(&format!("PKCS11:{path}?module-path=/m.so&pin-source={source}\r\n"));
            let uri = uri.unwrap();
            assert_eq!((uri.get("token"), uri.get("id")), (Some(&b"a;b"[..]), Some(&[1, 255][..])));
            assert_eq!((uri.module, uri.pin_file), ("/m.so".into(), Some("/p in".into())));
        }
    }

    #[test]
    fn a_path_is_no_uri() {
        assert!(["root.key", "./pkcs11:a", ""].iter().all(|x| Uri::parse(x.as_bytes()).is_none()));
    }

    #[test]
    fn a_mistake_is_named_and_no_value_is_repeated() {
        for (rest, named) in [
            ("object=a?module-path=/m&pin-value=secret", "holds a PIN"),
            ("object=a;PIN-VALUE=secret?module-path=/m", "holds a PIN"),
            ("object=a?module-path=/m&pin=secret", "has \"pin\""),
            ("object=a?module-path=/m&secret", "no `=`"),
            ("object=a?module-path=/m&pin-source=secret", "full path in pin-source"),
            ("object=a;module-path=/m", "has \"module-path\""),
            ("object=a", "no module-path"),
            ("token=a?module-path=/m", "names no key"),
            ("id=a;id=b?module-path=/m", "id twice"),
            ("id=a;type=cert?module-path=/m", "not a key's"),
            ("id=a?module-path=/m\nsecret", "one line"),
        ] {
            let error = parse(&format!("pkcs11:{rest}")).unwrap_err();
            assert!(error.cause.contains(named) && !error.cause.contains("secret"), "{error}");
        }
    }
}
