use std::collections::BTreeMap;
use std::path::Path;

use rimm_bem::Keys;
use rimm_error::Result;
use rimm_hcm::server::{Shared, serve};
use rimm_hcm::snapshot::Cpu;
use rimm_hcm::{Client, Hcm, Reply, State, Status, Transport, async_trait};
use rimm_lab::config::Record;
use rimm_lab::conformance;
use rimm_lab::drill::{Change, Machine, Place, apply, undoing};
use rimm_wire::{Header, Kind};

const KERNEL: u64 = 0xffff_8000_0000_0000;
const ROOT: u64 = 0x2000;

/// One CPU. `KERNEL` has two 4 KiB pages that are not adjacent, and then a 2 MiB page.
#[derive(Clone, Debug, PartialEq)]
struct Model {
    bytes: BTreeMap<u64, u8>,
    cpu: Cpu,
}

async fn model() -> Model {
    let mut model = Model { bytes: BTreeMap::new(), cpu: Cpu::default() };
    let entries = [
        (ROOT + 8 * 256, 0x5001),
        (0x5000, 0x6001),
        (0x6000, 0x7001),
        (0x6008, 0x40_0081),
        (0x7000, 0x9001),
        (0x7008, 0x8001),
    ];
    for (at, entry) in entries {
        model.write(at, 8, entry).await.unwrap();
    }
    model.set_register(0, "cr3", ROOT).await.unwrap();
    model
}

#[async_trait]
impl Machine for Model {
    fn cpus(&self) -> u32 {
        1
    }

    async fn read(&mut self, physical: u64, width: usize) -> Result<u64> {
        let byte = |n| u64::from(self.bytes.get(&(physical + n)).copied().unwrap_or(0));
        Ok((0..width as u64).map(|n| byte(n) << (8 * n)).sum())
    }

    async fn write(&mut self, physical: u64, width: usize, value: u64) -> Result<()> {
        self.bytes.extend((physical..).zip(value.to_le_bytes()).take(width));
        self.bytes.retain(|_, byte| *byte != 0);
        Ok(())
    }

    async fn state(&mut self, _: u32) -> Result<Cpu> {
        Ok(self.cpu.clone())
    }

    async fn set_register(&mut self, _: u32, name: &str, value: u64) -> Result<()> {
        self.cpu.register_mut(name).map(|register| *register = value)
    }

    async fn msr(&mut self, _: u32, _: u32) -> Result<u64> {
        unreachable!("these tests change no MSR")
    }

    async fn set_msr(&mut self, _: u32, _: u32, _: u64) -> Result<()> {
        unreachable!("these tests change no MSR")
    }
}

fn flip(place: Place, xor: u64) -> Change {
    Change { place, clear: 0, set: 0, xor }
}

fn memory(offset: u64, width: usize) -> Place {
    Place::Memory { address: KERNEL.wrapping_add(offset), width, root: None }
}

#[tokio::test]
async fn changes_follow_the_page_tables_and_are_undone_without_them() {
    let (mut machine, before) = (model().await, model().await);
    let unmap = flip(Place::Page { address: KERNEL, root: None }, 1);
    let changes = [flip(memory(0xffe, 4), 0x4433_2211), flip(memory(0x21_0005, 1), 0x55), unmap];
    let applied = apply(&mut machine, &changes).await.unwrap();
    assert_eq!(machine.read(0x9ffe, 2).await, Ok(0x2211));
    assert_eq!(machine.read(0x8000, 2).await, Ok(0x4433));
    assert_eq!(machine.read(0x41_0005, 1).await, Ok(0x55));
    assert_eq!(machine.read(0x7000, 8).await, Ok(0x9000));
    apply(&mut machine, &undoing(&applied)).await.unwrap();
    assert_eq!(machine, before);
}

#[tokio::test]
async fn a_drill_that_fails_leaves_nothing() {
    let (mut machine, before) = (model().await, model().await);
    let register = |name: &str, cpu| Place::Register { name: name.into(), cpu };
    let non_canonical = Place::Memory { address: 1 << 47, width: 1, root: None };
    for (place, cause) in [
        (memory(0x1ffc, 8), "is not mapped"),
        (non_canonical, "is not mapped"),
        (memory(0, 9), "9 bytes wide"),
        (memory(8, 1), "does not fit"),
        (register("cr4", 1), "no CPU 1"),
        (register("cr5", 0), "not a register"),
    ] {
        let changes = [flip(memory(0, 8), 1), flip(place, 0x100)];
        assert!(apply(&mut machine, &changes).await.unwrap_err().cause.contains(cause), "{cause}");
        assert_eq!(machine, before);
    }
}

#[tokio::test]
async fn undoing_a_register_keeps_the_bits_that_moved_meanwhile() {
    let mut machine = model().await;
    let change = flip(Place::Register { name: "cr4".into(), cpu: 0 }, 1 << 20);
    let applied = apply(&mut machine, &[change]).await.unwrap();
    machine.set_register(0, "cr4", 1 << 20 | 4).await.unwrap();
    apply(&mut machine, &undoing(&applied)).await.unwrap();
    assert_eq!(machine.register(0, "cr4").await, Ok(4));
}

#[tokio::test]
async fn the_kernel_is_found_behind_an_isolated_users_tables() {
    let mut machine = model().await;
    machine.write(ROOT, 8, 1 << 63 | 0xa007).await.unwrap();
    machine.write(ROOT + 0x1000, 8, 0xa007).await.unwrap();
    machine.set_register(0, "cr3", ROOT + 0x1000).await.unwrap();
    apply(&mut machine, &[flip(memory(0, 1), 7)]).await.unwrap();
    assert_eq!(machine.read(0x9000, 1).await, Ok(7));
}

#[test]
fn a_record_of_format_1_opens() {
    let record = Record::read(Path::new("../../tests/formats/lab")).unwrap();
    assert_eq!((record.hcm_pid, record.machine.cpus), (4242, 2));
}

/// Answers everything with a Challenge, counts nothing, and never reboots.
struct Careless;

#[async_trait]
impl Hcm for Careless {
    async fn status(&mut self) -> Result<Status> {
        let (state, transport) = (State::Ready { key: vec![4; 65] }, Transport::OutOfBand);
        Ok(Status { boot_id: "same".into(), state, transport, emulated: false, alerts: Vec::new() })
    }

    async fn exchange(&mut self, _: &[u8]) -> Result<Reply> {
        Ok(Reply { frame: Header::frame(Kind::Challenge, &[0; 32]), smis_raised: 1 })
    }

    async fn reset(&mut self) -> Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn the_conformance_test_fails_a_careless_transport() {
    let folder = tempfile::tempdir().unwrap();
    let keys = Keys::load_or_create(folder.path()).unwrap();
    let open = async || {
        let (near, far) = tokio::io::duplex(4096);
        // A node of its own for each connection, so that none keeps another out.
        tokio::spawn(serve(far, Shared::new(Box::new(Careless))));
        Client::over(near).await
    };
    let verdicts = conformance::check(open, &keys, true).await.unwrap();
    let failed = verdicts.iter().filter(|verdict| verdict.failure.is_some());
    assert_eq!(
        failed.map(|verdict| verdict.rule).collect::<Vec<_>>(),
        [
            "an exchange raises one SMI, and status none",
            "frames that fill the mailbox pass, and no larger",
            "one connection owns the node",
            "the key and the count are the Inspector's",
            "a reset brings a new boot, key and count",
        ]
    );
}
