//! The plaintext of a Bin.

use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};
use nom::{IResult, Parser, multi::count};
use rimm_error::Result;

use crate::handshake::bytes;
use crate::{HEADER_SIZE, MAX_FRAME, SIGNATURE_SIZE, TAG_SIZE, whole};

pub const NO_CPU: u16 = 0xFFFF;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Task {
    pub primitive: u16,
    pub cpu: u16,
    pub granule_shift: u8,
    pub flags: u8,
    pub root: u64,
    pub start: u64,
    pub length: u64,
    pub parameters: Vec<u8>,
    pub data: Vec<u8>,
    pub cursor: Vec<u8>,
}

impl Task {
    pub const MAX_CURSOR: usize = 1024;
    /// The flag that says that another Task measures what all CPUs have in common.
    pub const DIFFERENCES_ONLY: u8 = 1;
    /// The flag that says that the table of ranges goes on past this Task's part of it.
    pub const MORE_RANGES: u8 = 2;
    /// The flag that asks for a keyed tag for each run, in place of digests.
    pub const TAGS: u8 = 4;
    /// The flag that asks for both, from one copy.
    pub const TAGGED_DIGESTS: u8 = 8;

    pub fn encoded_size(&self) -> usize {
        36 + self.parameters.len() + self.data.len() + self.cursor.len()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.primitive.to_le_bytes());
        out.extend(self.cpu.to_le_bytes());
        out.extend([self.granule_shift, self.flags]);
        let tail = [&self.parameters, &self.data, &self.cursor];
        for part in tail {
            out.extend((part.len() as u16).to_le_bytes());
        }
        for word in [self.root, self.start, self.length] {
            out.extend(word.to_le_bytes());
        }
        for part in tail {
            out.extend_from_slice(part);
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bin {
    pub budget_us: u32,
    pub options: u16,
    pub tasks: Vec<Task>,
}

impl Bin {
    /// The option that times each phase.
    pub const TIME_PHASES: u16 = 1;
    /// The option that keeps the work on one CPU.
    pub const ONE_CPU: u16 = 2;
    /// How many bytes of Tasks fit in a frame, signed or not.
    pub const ROOM: usize = MAX_FRAME - HEADER_SIZE - TAG_SIZE - SIGNATURE_SIZE - 8;

    /// The plaintext. The caller keeps the Tasks within [`Bin::ROOM`].
    pub fn encode(&self) -> Vec<u8> {
        let mut out = self.budget_us.to_le_bytes().to_vec();
        out.extend((self.tasks.len() as u16).to_le_bytes());
        out.extend(self.options.to_le_bytes());
        self.tasks.iter().for_each(|task| task.encode(&mut out));
        out
    }

    pub fn parse(plaintext: &[u8]) -> Result<Self> {
        whole("the Bin", plaintext, bin)
    }
}

fn bin(input: &[u8]) -> IResult<&[u8], Bin> {
    let (input, (budget_us, listed, options)) = (le_u32, le_u16, le_u16).parse(input)?;
    let (input, tasks) = count(task, listed.into()).parse(input)?;
    Ok((input, Bin { budget_us, options, tasks }))
}

fn task(input: &[u8]) -> IResult<&[u8], Task> {
    let (input, (primitive, cpu, granule_shift, flags, sizes, root, start, length)) =
        (le_u16, le_u16, le_u8, le_u8, (le_u16, le_u16, le_u16), le_u64, le_u64, le_u64)
            .parse(input)?;
    let (input, (parameters, data, cursor)) =
        (bytes(sizes.0.into()), bytes(sizes.1.into()), bytes(sizes.2.into())).parse(input)?;
    let task = Task {
        primitive,
        cpu,
        granule_shift,
        flags,
        root,
        start,
        length,
        parameters,
        data,
        cursor,
    };
    Ok((input, task))
}
