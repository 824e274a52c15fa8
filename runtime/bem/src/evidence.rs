//! A record of signed Bins and Results that anyone can verify with public keys alone.

use std::path::Path;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_wire::{Bin, BinResult, Platform};
use serde::{Deserialize, Serialize};

use crate::channel::{BIN_LABEL, RESULT_LABEL, check_hello, check_signed, check_welcome};

use crate::{Keys, crypto};

/// That of the wire format, in which the Bins and Results are. Both versions verify alike.
const VERSION: u32 = 2;
const LABEL: &[u8] = b"rimm evidence 1";
const MAKE_ONE: &str = "`rimm scan --sign-bins --evidence FILE` writes one.";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    rimm_evidence: u32,
    #[serde(with = "hex")]
    root_key: Vec<u8>,
    #[serde(with = "hex")]
    inspector_key: Vec<u8>,
    #[serde(with = "hex")]
    hello: Vec<u8>,
    #[serde(with = "hex")]
    welcome: Vec<u8>,
    exchanges: Vec<Exchange>,
    /// What the BEM concluded.
    report: serde_json::Value,
    /// The BEM's, over the compact JSON of all the rest, so that nothing can be dropped or added.
    #[serde(with = "hex")]
    signature: Vec<u8>,
}

/// The plaintexts of a Bin and its Result, each ending in its signature.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Exchange {
    counter: u64,
    #[serde(with = "hex")]
    bin: Vec<u8>,
    #[serde(with = "hex")]
    result: Vec<u8>,
}

#[derive(Debug, Serialize)]
pub struct Verified {
    pub root_key: String,
    pub inspector_key: String,
    pub platform: Platform,
    pub bins: usize,
    pub tasks: usize,
    pub report: serde_json::Value,
}

impl Evidence {
    pub(crate) fn begin(root: &[u8], inspector: &[u8], hello: &[u8], welcome: &[u8]) -> Self {
        Self {
            rimm_evidence: VERSION,
            root_key: root.to_vec(),
            inspector_key: inspector.to_vec(),
            hello: hello.to_vec(),
            welcome: welcome.to_vec(),
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, counter: u64, bin: Vec<u8>, result: Vec<u8>) {
        self.exchanges.push(Exchange { counter, bin, result });
    }

    /// The file's text, closed with `report` and the BEM's signature.
    pub fn close(mut self, report: serde_json::Value, keys: &Keys) -> Result<String> {
        self.report = report;
        self.signature = keys.bem.sign(&[LABEL, self.signed_text().as_bytes()])?;
        Ok(format!("{:#}\n", serde_json::json!(self)))
    }

    fn signed_text(&self) -> String {
        serde_json::json!(Self { signature: Vec::new(), ..self.clone() }).to_string()
    }

    /// Verifies a file against `root`, or with none against the root that the file names.
    ///
    /// The outer error means that the file could not be judged; the inner one rejects it.
    pub fn verify_file(path: &Path, root: Option<&[u8]>) -> Result<Result<Verified>> {
        let text =
            rimm_files::read(path).explain(format!("cannot read {}", path.display()), MAKE_ONE)?;
        if !String::from_utf8_lossy(&text).contains("\"rimm_evidence\"") {
            return Err(Error::invalid(
                format!("{} is not an evidence file", path.display()),
                MAKE_ONE,
            ));
        }
        match serde_json::from_slice::<Self>(&text).explain_as(
            ErrorKind::Damaged,
            "the record is malformed",
            "",
        ) {
            Ok(record) if !(1..=VERSION).contains(&record.rimm_evidence) => {
                Err(Error::unsupported(
                    format!("{} has format version {}", path.display(), record.rimm_evidence),
                    "Upgrade rimmkit.",
                ))
            }
            parsed => Ok(parsed.and_then(|record| record.verify(root))),
        }
    }

    fn verify(self, root: Option<&[u8]>) -> Result<Verified> {
        let reject = |cause: String| Error::untrusted(cause, "");
        let root_key = Keys::fingerprint(&self.root_key);
        if root.is_some_and(|root| root != self.root_key) {
            return Err(reject(format!("the record is under another root key, {root_key}")));
        }
        let bem = check_hello(&self.root_key, &self.inspector_key, &self.hello)?.bem_key;
        let info = check_welcome(&self.inspector_key, &self.hello, &self.welcome)?.info;
        let transcript = crypto::sha256(&[&self.hello, &self.welcome]);
        let mut tasks = 0;
        for Exchange { counter, bin, result } in &self.exchanges {
            let bin = check_signed(&bem, BIN_LABEL, &transcript, *counter, bin)
                .ok_or_else(|| reject(format!("Bin {counter} is not signed by the BEM")))?;
            let result =
                check_signed(&self.inspector_key, RESULT_LABEL, &transcript, *counter, result)
                    .ok_or_else(|| {
                        reject(format!("Result {counter} is not signed by the Inspector"))
                    })?;
            BinResult::parse(result)?;
            tasks += Bin::parse(bin)?.tasks.len();
        }
        if !crypto::verify(&bem, &[LABEL, self.signed_text().as_bytes()], &self.signature) {
            return Err(reject(
                "something was added, removed or changed after it was closed".into(),
            ));
        }
        Ok(Verified {
            root_key,
            inspector_key: Keys::fingerprint(&self.inspector_key),
            platform: info.platform,
            bins: self.exchanges.len(),
            tasks,
            report: self.report,
        })
    }
}
