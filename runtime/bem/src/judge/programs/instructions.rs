//! A BPF program's instructions in a form that is the same in every boot.
//!
//! The verifier writes addresses into a program, and a hardened kernel hides each constant behind a
//! random number. Here an address becomes the name of its symbol, and a constant is itself again.

use std::ops::Range;

use openssl::sha::Sha256;

const LOAD_WIDE: u8 = 0x18;
const SHIFT_LEFT: u8 = 0x67;
const CALL: u8 = 0x85;
const XOR_32: u8 = 0xa4;
const XOR_64: u8 = 0xa7;
const SET_32: u8 = 0xb4;
const SET_64: u8 = 0xb7;
const MOVE_64: u8 = 0xbf;
/// As the source of a call, this says that it stays within the program.
const OWN_FUNCTION: u8 = 1;
/// As the offset of a move, this says that it adds the CPU's own base to an address.
const PER_CPU: i16 = -1;
/// The registers above this are the kernel's own.
const LAST_REGISTER: u8 = 10;
/// Where a kernel with four or five levels of page tables can put a map, or code.
const ADDRESSES: [Range<u64>; 2] =
    [0xff11 << 48..0xffff_fe00 << 32, 0xffff_ffff_8000_0000..0xffff_ffff_ff00_0000];

#[derive(Clone, Copy, Default)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    constant: i32,
}

impl Instruction {
    fn parse(&[code, registers, a, b, c, d, e, f]: &[u8; 8]) -> Self {
        let (offset, constant) = (i16::from_le_bytes([a, b]), i32::from_le_bytes([c, d, e, f]));
        Self { code, registers, offset, constant }
    }

    fn bytes(&self) -> Vec<u8> {
        let (offset, constant) = (self.offset.to_le_bytes(), self.constant.to_le_bytes());
        [&[self.code, self.registers][..], &offset, &constant].concat()
    }

    /// Its code, if it writes to a register that no program can name.
    fn hidden(&self) -> Option<u8> {
        (self.registers & 0xf > LAST_REGISTER).then_some(self.code)
    }
}

/// `calls` is the address from which calls count, and `symbol` names an address in the image.
pub fn digest(code: &[u8], calls: u64, symbol: impl Fn(u64) -> Option<String>) -> [u8; 32] {
    let mut program: Vec<_> = code.as_chunks().0.iter().map(Instruction::parse).collect();
    unblind(&mut program);
    let mut hash = Sha256::new();
    hash.update(&(program.len() as u64).to_le_bytes());
    for at in 0..program.len() {
        if let Some((holders, name)) = address_at(&program[at..], calls, &symbol) {
            holders.into_iter().for_each(|n| program[at + n].constant = 0);
            hash.update(format!("\x01{name}\0").as_bytes());
        }
        hash.update(&[0]);
        hash.update(&program[at].bytes());
    }
    hash.finish()
}

/// A hidden constant is a random number, followed by an XOR with another.
fn unblind(program: &mut [Instruction]) {
    for at in 1..program.len() {
        let pair = (program[at - 1].hidden(), program[at].hidden());
        if matches!(pair, (Some(SET_32), Some(XOR_32)) | (Some(SET_64), Some(XOR_64))) {
            program[at - 1].constant ^= std::mem::take(&mut program[at].constant);
        }
    }
}

/// If `rest` begins with an address: the instructions whose constants hold it, and its name.
fn address_at(
    rest: &[Instruction],
    calls: u64,
    symbol: impl Fn(u64) -> Option<String>,
) -> Option<(Vec<usize>, String)> {
    let at = |n: usize| rest.get(n).copied().unwrap_or_default();
    let first = at(0);
    let wide = |high: usize, low: usize| {
        let word = u64::from(at(high).constant as u32) << 32 | u64::from(at(low).constant as u32);
        // A constant may fall within the image in one boot and not in the next, but hardly on a symbol.
        let name = symbol(word).filter(|name| !name.contains('+')).unwrap_or_default();
        let is_address = high.max(low) < rest.len() && ADDRESSES.iter().any(|r| r.contains(&word));
        is_address.then(|| (vec![high, low], name))
    };
    let is_per_cpu = |n| at(n).code == MOVE_64 && at(n).offset == PER_CPU;
    let is_hidden = first.hidden().is_some();
    match first.code {
        LOAD_WIDE => wide(1, 0),
        SET_64
            if is_hidden && [2, 4].map(|n| at(n).hidden()) == [Some(SHIFT_LEFT), Some(SET_32)] =>
        {
            wide(0, 4)
        }
        SET_32 | SET_64 if is_per_cpu(if is_hidden { 3 } else { 1 }) => {
            Some((vec![0], symbol(i64::from(first.constant) as u64)?))
        }
        CALL if first.registers >> 4 != OWN_FUNCTION => Some((
            vec![0],
            symbol(calls.wrapping_add_signed(first.constant.into())).unwrap_or_default(),
        )),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AUXILIARY: u8 = 11;

    /// A program as one boot of a kernel at `base` would hold it.
    fn loaded(base: u64, map: u64, random: i32, helper: i32, answer: i32) -> Vec<Instruction> {
        let one = |code, registers, constant| Instruction { code, registers, offset: 0, constant };
        let (high, low) = ((map >> 32) as i32, map as i32);
        let hide =
            |set, xor, value| [one(set, AUXILIARY, value ^ random), one(xor, AUXILIARY, random)];
        [
            &[one(LOAD_WIDE, 1, low), one(0, 0, high), one(CALL, 0, helper)][..],
            &hide(SET_64, XOR_64, high),
            &[one(SHIFT_LEFT, AUXILIARY, 32), one(MOVE_64, AUXILIARY << 4 | 2, 0)],
            &hide(SET_32, XOR_32, low),
            &[one(0x4f, AUXILIARY << 4 | 2, 0), one(SET_64, 0, (base + 0x3000) as i32)],
            &[Instruction { offset: PER_CPU, ..one(MOVE_64, 0, 0) }],
            &hide(SET_64, XOR_64, answer),
            &[one(LOAD_WIDE, 3, 0), one(0, 0, -1), one(0x95, 0, 0)],
        ]
        .concat()
    }

    fn digest_of(base: u64, program: &[Instruction]) -> [u8; 32] {
        let symbol = |address: u64| {
            Some(address.wrapping_sub(base)).filter(|at| *at < 1 << 24).map(|at| format!("s{at:x}"))
        };
        digest(&program.iter().flat_map(Instruction::bytes).collect::<Vec<_>>(), base, symbol)
    }

    #[test]
    fn what_a_boot_chooses_does_not_count_and_all_else_does() {
        let (base, other) = (0xffff_ffff_8100_0000, 0xffff_ffff_a540_0000);
        let program = loaded(base, 0xffff_8881_0234_5000, 0x1234_5678, 0x40, 7);
        let known = digest_of(base, &program);
        assert_eq!(digest_of(other, &loaded(other, 0xff2a_0000_9bcd_e000, -99, 0x40, 7)), known);
        for (helper, answer) in [(0x80, 7), (0x40, 8)] {
            let changed = loaded(base, 0xffff_8881_0234_5000, 0x1234_5678, helper, answer);
            assert_ne!(digest_of(base, &changed), known);
        }
        let holds_an_address = [0, 1, 3, 4, 7, 8];
        for at in 0..program.len() {
            let edits: [fn(&mut Instruction); 4] =
                [|i| i.code ^= 1, |i| i.registers ^= 1, |i| i.offset ^= 1, |i| i.constant ^= 1];
            for edit in &edits[..if holds_an_address.contains(&at) { 3 } else { 4 }] {
                let mut changed = program.clone();
                edit(&mut changed[at]);
                assert_ne!(digest_of(base, &changed), known, "instruction {at}");
            }
            assert_ne!(digest_of(base, &program[..at]), known);
        }
    }
}
