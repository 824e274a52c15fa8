//! The forms that a patch site may have: fixed bytes, and holes with a rule for what goes in.

/// What a hole may hold. `docs/kernel-code.md` defines each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    At,
    Own,
    Function,
    Stored,
    Registered,
    Thunk,
    Listed,
    Points,
}

impl Rule {
    /// In the order of their numbers.
    pub const ALL: [Self; 8] = [
        Self::At,
        Self::Own,
        Self::Function,
        Self::Stored,
        Self::Registered,
        Self::Thunk,
        Self::Listed,
        Self::Points,
    ];
}

#[derive(PartialEq)]
pub struct Hole {
    pub at: usize,
    pub width: usize,
    pub relative: bool,
    pub rule: Rule,
    pub space: u16,
    pub offset: i64,
    pub delta: i64,
    pub shift: u8,
}

#[derive(PartialEq)]
pub struct Form {
    /// None inside a hole.
    fixed: Vec<Option<u8>>,
    pub holes: Vec<Hole>,
}

#[derive(PartialEq)]
pub struct Shape {
    pub kind: String,
    pub length: usize,
    pub forms: Vec<Form>,
}

impl Form {
    /// None if a hole does not lie within the code.
    pub fn new(code: &[u8], holes: Vec<Hole>) -> Option<Self> {
        let mut fixed: Vec<_> = code.iter().copied().map(Some).collect();
        for hole in &holes {
            let thunk_fits = hole.rule != Rule::Thunk || (1..=8).contains(&hole.delta);
            if hole.width > 8 || hole.shift >= 64 || !thunk_fits {
                return None;
            }
            fixed.get_mut(hole.at..hole.at + hole.width)?.fill(None);
        }
        Some(Self { fixed, holes })
    }

    /// Its bytes, with zeros in the holes.
    pub fn code(&self) -> Vec<u8> {
        self.fixed.iter().map(|byte| byte.unwrap_or(0)).collect()
    }

    pub fn fits(&self, bytes: &[Option<u8>]) -> bool {
        agree(self.fixed.iter().copied(), bytes)
    }
}

pub fn agree(expected: impl Iterator<Item = Option<u8>>, bytes: &[Option<u8>]) -> bool {
    expected.zip(bytes).all(|pair| !matches!(pair, (Some(a), Some(b)) if a != *b))
}
