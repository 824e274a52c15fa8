//! Anything that an in-band agent sends parses or is refused.

#![no_main]

use rimm_inband::message::{self, Identity, Operation};
use rimm_inband::{AttestationKey, KEY_PCR, event_log, tpm};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = (Identity::parse(input), message::exchanged(input), tpm::split_responses(input));
    let _ = (event_log::events_of(input, KEY_PCR), tpm::signature(input));
    let _ = tpm::Quote::parse(input).map(|quote| quote.covers_only(KEY_PCR));
    let _ = AttestationKey::from_text(&String::from_utf8_lossy(input));
    if let Ok(key) = AttestationKey::new(input) {
        assert_eq!(AttestationKey::from_text(&key.to_text()).unwrap().public(), input);
    }

    let _ = message::answer(Operation::Log, 0, input);
    let mut line = message::request(Operation::Log, 0, &[&[0, 0], input].concat());
    line[1] |= 0x80;
    assert_eq!(
        message::answer(Operation::Log, 0, &line[1..line.len() - 1]),
        Some(Ok(input.into()))
    );
});
