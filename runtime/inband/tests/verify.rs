//! A boot that was recorded from OVMF and swtpm, and boots that no honest firmware would give.

use openssl::bn::BigNumContext;
use openssl::ec::{EcGroup, EcKey, PointConversionForm};
use openssl::ecdsa::EcdsaSig;
use openssl::nid::Nid;
use openssl::pkey::Private;
use openssl::sha::sha256;
use rimm_error::ErrorKind;
use rimm_inband::{Attestation, AttestationKey, KEY_LABEL, Nonce, event_log, verify};
use serde::Deserialize;

const PINNED: &str = include_str!("../../../tests/formats/in-band/attestation-key-1.json");

#[derive(Clone, Deserialize)]
struct Boot {
    #[serde(with = "hex")]
    nonce: Nonce,
    #[serde(with = "hex")]
    key: Vec<u8>,
    #[serde(flatten)]
    said: Attestation,
}

impl Boot {
    /// Why it is refused, or nothing.
    fn verdict(&self, pinned: &AttestationKey) -> String {
        let error = verify(&self.said, pinned, &self.nonce, &self.key).err();
        error
            .inspect(|error| assert_eq!(error.kind, ErrorKind::Unattested))
            .map(|e| e.cause)
            .unwrap_or_default()
    }
}

fn recorded() -> (Boot, AttestationKey) {
    let boot = serde_json::from_str(include_str!("../../../tests/formats/in-band/swtpm-boot.json"))
        .unwrap();
    (boot, AttestationKey::from_text(PINNED).unwrap())
}

#[track_caller]
fn assert_refused(verdict: String, why: &str) {
    assert!(verdict.contains(why), "{verdict:?} does not say {why:?}");
}

fn recorded_with(change: impl FnOnce(&mut Boot)) -> String {
    let (mut boot, pinned) = recorded();
    change(&mut boot);
    boot.verdict(&pinned)
}

#[test]
fn the_recorded_boot_verifies_under_its_version_1_file() {
    assert_eq!(recorded_with(|_| ()), "");
    assert_eq!(recorded().1.to_text(), PINNED);
    let from_windows = PINNED.replace('\n', "\r\n");
    assert_eq!(AttestationKey::from_text(&from_windows).unwrap().name(), recorded().1.name());
}

#[test]
fn a_bad_file_is_named() {
    for (text, why) in [
        (r#"{"rimm_attestation_key": 2}"#.into(), "format version 2"),
        ("-----BEGIN PUBLIC KEY-----".into(), "not a pinned attestation key"),
        (PINNED.replace("00050472", "00040472"), "not a restricted signing key"),
        (PINNED.replace("00050472", "00050470"), "fixed to its TPM"),
        (PINNED.replace("00050472", "00070472"), "not a restricted signing key"),
    ] {
        assert_refused(AttestationKey::from_text(&text).err().unwrap().cause, why);
    }
    let mut public = recorded().0.said.public;
    *public.last_mut().unwrap() ^= 1;
    assert_refused(AttestationKey::new(&public).err().unwrap().cause, "not on P-256");
}

#[test]
fn another_nonce_or_mailbox_key_is_refused() {
    assert_refused(recorded_with(|boot| boot.nonce[31] ^= 1), "stale");
    assert_refused(
        recorded_with(|boot| boot.key[9] ^= 1),
        "not the one that the firmware recorded",
    );
}

#[test]
fn another_tpm_is_refused_even_under_the_pinned_name() {
    let ((_, pinned), mut boot) = (recorded(), Forger::new().boot(&[event_for(KEY), separator(0)]));
    assert_refused(boot.verdict(&pinned), "not the pinned one");
    boot.said.public = pinned.public().to_vec();
    assert_refused(boot.verdict(&pinned), "not signed by the pinned key");
}

#[test]
fn no_byte_of_the_quote_or_its_signature_can_change() {
    let said = recorded().0.said;
    for n in 0..said.quote.len() {
        assert_refused(recorded_with(|boot| boot.said.quote[n] ^= 1), "not signed");
    }
    for n in 0..said.signature.len() {
        assert_refused(recorded_with(|boot| boot.said.signature[n] ^= 1), "not signed");
    }
}

#[test]
fn a_log_that_names_another_key_is_refused() {
    let replace = |log: &mut Vec<u8>, old: &[u8], new: &[u8]| {
        let at = log.windows(old.len()).position(|window| window == old).unwrap();
        log[at..at + old.len()].copy_from_slice(new);
    };
    let (mut boot, pinned) = recorded();
    let real = std::mem::replace(&mut boot.key, KEY.to_vec());
    replace(&mut boot.said.log, &real, KEY);
    assert_refused(boot.verdict(&pinned), "does not have the data that was measured");
    replace(&mut boot.said.log, &event_for(&real).digest, &event_for(KEY).digest);
    assert_refused(boot.verdict(&pinned), "does not match the quote");
}

#[test]
fn a_log_that_is_cut_gives_no_event_that_it_did_not_have() {
    let log = recorded().0.said.log;
    let digests = |log| {
        let events = event_log::events_of(log, 6).unwrap_or_default();
        events.iter().map(|event| event.digest).collect::<Vec<_>>()
    };
    let all = digests(&log);
    assert_eq!(all.len(), 2);
    assert!((0..log.len()).all(|length| all.starts_with(&digests(&log[..length]))));
    assert_refused(recorded_with(|boot| boot.said.log.truncate(100)), "malformed");
    assert_refused(recorded_with(|boot| boot.said.log.resize(2 << 20, 0)), "limit of 1 MiB");
}

/// An event as TPM 1.2 logs it. The first event of every log has this form.
fn sha1_event(pcr: u32, kind: u32, digest: [u8; 20], data: &[u8]) -> Vec<u8> {
    let length = (data.len() as u32).to_le_bytes();
    [&pcr.to_le_bytes()[..], &kind.to_le_bytes(), &digest, &length, data].concat()
}

#[test]
fn a_log_without_sha_256_is_refused_as_that() {
    let older = [sha1_event(0, 8, [7; 20], b"1.0"), sha1_event(6, 4, [9; 20], &[0; 4])].concat();
    let with_header = [sha1_event(0, 3, [0; 20], b"Spec ID Event00\0"), older.clone()].concat();
    let one_bank = |id: u8, size: u8| {
        let header = [&b"Spec ID Event03\0"[..], &[0; 8], &[1, 0, 0, 0, id, 0, size, 0, 0]];
        let separator = [6u32, 4, 1].map(u32::to_le_bytes).concat();
        let rest = [vec![id, 0], vec![9; size.into()], vec![4, 0, 0, 0, 0, 0, 0, 0]].concat();
        [sha1_event(0, 3, [0; 20], &header.concat()), separator, rest].concat()
    };
    for (log, why) in [
        (older.clone(), "only SHA-1"),
        (with_header, "only SHA-1"),
        (one_bank(4, 20), "only SHA-1"),
        (one_bank(0x0c, 48), "no SHA-256"),
    ] {
        let (mut boot, pinned) = recorded();
        boot.said.log = log;
        let error = verify(&boot.said, &pinned, &boot.nonce, &boot.key).unwrap_err();
        assert_refused(error.cause, why);
        assert_refused(error.cure, "turn on the TPM's SHA-256 bank");
    }
    for log in [vec![], vec![0; 64], older[..older.len() - 1].to_vec()] {
        assert_refused(recorded_with(|boot| boot.said.log = log), "malformed");
    }
}

const KEY: &[u8] = &[4; 65];
const OTHER: &[u8] = &[5; 65];

struct Event {
    kind: u32,
    digest: [u8; 32],
    data: Vec<u8>,
}

fn event(data: &[u8]) -> Event {
    Event { kind: 0xc, digest: sha256(data), data: data.to_vec() }
}

fn event_for(key: &[u8]) -> Event {
    event(&[KEY_LABEL, key].concat())
}

fn separator(value: u32) -> Event {
    Event { kind: 4, ..event(&value.to_le_bytes()) }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

/// Signs whatever it is asked to, so that the rules behind the signature can be tried.
struct Forger(EcKey<Private>);

impl Forger {
    fn new() -> Self {
        Self(EcKey::generate(&EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap()).unwrap())
    }

    fn public(&self) -> Vec<u8> {
        let (form, mut context) =
            (PointConversionForm::UNCOMPRESSED, BigNumContext::new().unwrap());
        let point = self.0.public_key().to_bytes(self.0.group(), form, &mut context).unwrap();
        [&recorded().0.said.public[..20], &sized(&point[1..33]), &sized(&point[33..])].concat()
    }

    fn sign(&self, quote: &[u8]) -> Vec<u8> {
        let signature = EcdsaSig::sign(&sha256(quote), &self.0).unwrap();
        [vec![0, 0x18, 0, 0x0b], sized(&signature.r().to_vec()), sized(&signature.s().to_vec())]
            .concat()
    }

    /// A boot in which PCR 6 got `events`, and the mailbox holds `KEY`.
    fn boot(&self, events: &[Event]) -> Boot {
        let Boot { nonce, said: Attestation { mut quote, mut log, .. }, .. } = recorded().0;
        log.truncate(32 + usize::from(log[28]));
        let mut pcr = [0; 32];
        for Event { kind, digest, data } in events {
            pcr = sha256(&[pcr, *digest].concat());
            log.extend([6, *kind, 1].map(u32::to_le_bytes).concat());
            log.extend(
                [&[0x0b, 0], &digest[..], &(data.len() as u32).to_le_bytes(), data].concat(),
            );
        }
        quote.splice(quote.len() - 32.., sha256(&pcr));
        let said = Attestation { public: self.public(), signature: self.sign(&quote), quote, log };
        Boot { nonce, key: KEY.to_vec(), said }
    }

    fn verdict(&self, boot: &Boot) -> String {
        boot.verdict(&AttestationKey::new(&self.public()).unwrap())
    }
}

fn verdict_on(events: &[Event]) -> String {
    let forger = Forger::new();
    forger.verdict(&forger.boot(events))
}

#[test]
fn other_events_do_no_harm() {
    assert_eq!(verdict_on(&[event(b"maker"), event_for(KEY), separator(0), event_for(OTHER)]), "");
}

#[test]
fn a_key_after_a_separator_of_any_kind_is_refused() {
    let late = "recorded after the separator";
    assert_refused(verdict_on(&[event_for(OTHER), separator(0), event_for(KEY)]), late);
    for value in [0, 1, u32::MAX] {
        // The log's types are the OS's to choose, and it can extend a separator of its own.
        let disguised = Event { kind: 0xc, ..separator(value) };
        assert_refused(verdict_on(&[disguised, event_for(KEY), separator(0)]), late);
    }
}

#[test]
fn a_second_key_before_the_separator_is_refused_and_the_first_cannot_be_hidden() {
    for first in [OTHER, &[]] {
        assert_refused(verdict_on(&[event_for(first), event_for(KEY), separator(0)]), "than one");
        let hidden = Event { data: b"maker".to_vec(), ..event_for(first) };
        assert_refused(verdict_on(&[hidden, event_for(KEY), separator(0)]), "does not have the");
        let skipped = Event { kind: 3, ..event_for(first) };
        assert_refused(verdict_on(&[skipped, event_for(KEY), separator(0)]), "does not match");
    }
}

#[test]
fn a_boot_with_no_key_or_no_separator_is_refused() {
    assert_refused(verdict_on(&[separator(0)]), "recorded no key");
    assert_refused(verdict_on(&[event_for(&[]), separator(0)]), "recorded no key");
    assert_refused(verdict_on(&[event_for(KEY)]), "no separator");
    assert_refused(verdict_on(&[]), "no separator");
}

#[test]
fn only_a_quote_that_the_tpm_made_of_pcr_6_counts() {
    let forger = Forger::new();
    let honest = forger.boot(&[event_for(KEY), separator(0)]);
    let bitmap = honest.said.quote.len() - 37;
    for (at, bytes, why) in [
        (0, &[0xfe][..], "malformed"),        // not TPM_GENERATED
        (5, &[0x17], "malformed"),            // a certification
        (bitmap - 2, &[0x04], "PCR 6 alone"), // the SHA-1 bank
        (bitmap, &[0, 0, 1], "PCR 6 alone"),  // PCR 16, which the OS can reset
        (bitmap, &[0xc0], "PCR 6 alone"),
        (bitmap, &[0], "PCR 6 alone"),
    ] {
        let mut boot = honest.clone();
        boot.said.quote[at..at + bytes.len()].copy_from_slice(bytes);
        boot.said.signature = forger.sign(&boot.said.quote);
        assert_refused(forger.verdict(&boot), why);
    }
}
