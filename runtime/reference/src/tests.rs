use std::sync::Arc;

use proptest::prelude::*;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::object::{Object, decompress};
use crate::placed::Placed;
use crate::site::{Claim, MeasuredSite, Options};

const SAMPLE: &[u8] = include_bytes!("../../../tests/formats/version-1.reference");
const BASE: u64 = 0xffff_ffff_9a00_0000;

fn options(object: Object, site: usize, bytes: &[Option<u8>]) -> Option<Options> {
    let placed = &Placed::kernel(Arc::new(object), BASE);
    MeasuredSite { kernel: placed, placed, site: &placed.object.sites[site], bytes }.options()
}

fn of_sample(site: usize, bytes: [u8; 5]) -> Option<Options> {
    options(Object::parse(SAMPLE).unwrap(), site, &bytes.map(Some))
}

#[test]
fn a_fixup_follows_the_base_even_where_the_range_cuts_it() {
    let placed = Placed::kernel(Arc::new(Object::parse(SAMPLE).unwrap()), BASE);
    assert_eq!(placed.expected(&(BASE..BASE + 7)), [0, 1, 0x10, 0, 0, 0x9a, 6]);
    assert_eq!(placed.expected(&(BASE + 5..BASE + 7)), [0x9a, 6]);
}

#[test]
fn a_jump_label_is_its_nop_or_the_jump_to_its_own_target() {
    assert_eq!(of_sample(0, [0x0f, 0x1f, 0x44, 0, 0]), None);
    assert_eq!(of_sample(0, [0xe9, 0x20 - 13, 0, 0, 0]), None);
    assert_eq!(of_sample(0, [0xe9, 0x30 - 13, 0, 0, 0]), Some(vec![]));
    assert_eq!(of_sample(0, [0xcc, 0x20 - 13, 0, 0, 0]), Some(vec![]));
}

#[test]
fn a_probe_hides_only_the_bytes_that_it_covers() {
    let probed = |second| [None, Some(second), Some(0x44), Some(0), Some(0)];
    assert_eq!(options(Object::parse(SAMPLE).unwrap(), 0, &probed(0x1f)), None);
    assert_eq!(options(Object::parse(SAMPLE).unwrap(), 0, &probed(0x1e)), Some(vec![]));
}

#[test]
fn what_the_image_cannot_settle_becomes_a_claim() {
    let listed = Claim::Registered { registry: 0, site: BASE + 16, destination: None };
    assert_eq!(of_sample(1, [0xe8, 0x30 - 21, 0, 0, 0]), Some(vec![vec![listed]]));
    assert_eq!(of_sample(2, [0xe8, 0x30 - 29, 0, 0, 0]), None);
    let function = Claim::Function { address: BASE + 0x31, padded: false };
    assert_eq!(of_sample(2, [0xe8, 0x31 - 29, 0, 0, 0]), Some(vec![vec![function]]));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn a_damaged_section_is_refused_or_harmless(at: prop::sample::Index, byte: u8) {
        let mut body = decompress(&SAMPLE[12..]).unwrap();
        *at.get_mut(&mut body) = byte;
        let packed = compress_to_vec(&body[..], CompressionLevel::Uncompressed);
        let section = [&SAMPLE[..12], &packed].concat();
        if let Some(object) = Object::parse(&section) {
            let placed = &Placed::kernel(Arc::new(object), BASE);
            prop_assert_eq!(placed.expected(&(BASE..BASE + 4096)).len(), 4096);
            for site in &placed.object.sites {
                let bytes = &vec![None; placed.object.shape(site).length];
                let seen = MeasuredSite { kernel: placed, placed, site, bytes };
                let _ = (seen.options(), seen.operand());
            }
        }
    }
}
