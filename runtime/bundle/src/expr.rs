//! Expressions. Their values are known only on a node, as they use its kernel base or an earlier
//! Result.

use rimm_error::{Error, Result};
use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema, serde::Serialize))]
#[serde(from = "Written")]
pub enum Expr {
    Number(u64),
    Base,
    Cpu,
    /// A word that the runtime supplies: a remembered key, or the address of a drill.
    Given,
    Binary(Operator, Box<[Expr; 2]>),
    If(Box<[Expr; 3]>),
    Word {
        step: usize,
        index: usize,
    },
    /// Whether the record has that word.
    Has {
        step: usize,
        index: usize,
    },
    Key {
        step: usize,
    },
    Count {
        step: usize,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema, serde::Serialize))]
#[serde(rename_all = "lowercase")]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Eq,
    Lt,
}

/// What an expression can refer to. An `Err` says why the value is not there.
pub trait Scope {
    fn base(&self) -> Result<u64>;
    fn cpu(&self) -> Result<u64>;
    fn word(&self, step: usize, index: usize) -> Result<u64>;
    fn key(&self, step: usize) -> Result<u64>;
    fn count(&self, step: usize) -> Result<u64>;

    fn given(&self) -> Result<u64> {
        Err(Error::unmeasured("no word is given here", ""))
    }
}

impl Default for Expr {
    fn default() -> Self {
        Self::Number(0)
    }
}

impl Expr {
    pub fn evaluate(&self, scope: &impl Scope) -> Result<u64> {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Base => scope.base(),
            Self::Cpu => scope.cpu(),
            Self::Given => scope.given(),
            Self::Binary(operator, sides) => {
                operator.apply(sides[0].evaluate(scope)?, sides[1].evaluate(scope)?)
            }
            Self::If(parts) => {
                parts[if parts[0].evaluate(scope)? != 0 { 1 } else { 2 }].evaluate(scope)
            }
            Self::Word { step, index } => scope.word(*step, *index),
            Self::Has { step, index } => {
                scope.key(*step).map(|_| scope.word(*step, *index).is_ok().into())
            }
            Self::Key { step } => scope.key(*step),
            Self::Count { step } => scope.count(*step),
        }
    }

    pub fn uses_cpu_number(&self) -> bool {
        match self {
            Self::Binary(_, sides) => sides.iter().any(Self::uses_cpu_number),
            Self::If(parts) => parts.iter().any(Self::uses_cpu_number),
            other => *other == Self::Cpu,
        }
    }

    /// The parts of this that refer to an earlier step, each with that step.
    pub fn words(&self) -> Vec<(usize, &Self)> {
        match self {
            Self::Number(_) | Self::Base | Self::Cpu | Self::Given => Vec::new(),
            Self::Binary(_, sides) => sides.iter().flat_map(Self::words).collect(),
            Self::If(parts) => parts.iter().flat_map(Self::words).collect(),
            Self::Word { step, .. }
            | Self::Has { step, .. }
            | Self::Key { step }
            | Self::Count { step } => {
                vec![(*step, self)]
            }
        }
    }
}

/// An expression as the plan writes it: a number, or a list that starts with a name.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "an expression is not understood")]
enum Written {
    Number(u64),
    Binary(Operator, Expr, Expr),
    Word(WordName, usize, usize),
    OfRun((RunName,)),
    OfStep(StepName, usize),
    If(IfName, Expr, Expr, Expr),
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum RunName {
    Base,
    Cpu,
    Given,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum StepName {
    Key,
    Count,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum WordName {
    Word,
    Has,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum IfName {
    If,
}

impl From<Written> for Expr {
    fn from(written: Written) -> Self {
        match written {
            Written::Number(number) => Self::Number(number),
            Written::Binary(operator, a, b) => Self::Binary(operator, Box::new([a, b])),
            Written::Word(WordName::Word, step, index) => Self::Word { step, index },
            Written::Word(WordName::Has, step, index) => Self::Has { step, index },
            Written::OfRun((RunName::Base,)) => Self::Base,
            Written::OfRun((RunName::Cpu,)) => Self::Cpu,
            Written::OfRun((RunName::Given,)) => Self::Given,
            Written::OfStep(StepName::Key, step) => Self::Key { step },
            Written::OfStep(StepName::Count, step) => Self::Count { step },
            Written::If(IfName::If, a, b, c) => Self::If(Box::new([a, b, c])),
        }
    }
}

impl Operator {
    fn apply(self, a: u64, b: u64) -> Result<u64> {
        let shift = u32::try_from(b).unwrap_or(u32::MAX);
        Ok(match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div => a.checked_div(b).ok_or_else(|| {
                Error::unmeasured("a value measured as 0 is used as a divisor", "")
            })?,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a.checked_shl(shift).unwrap_or(0),
            Self::Shr => a.checked_shr(shift).unwrap_or(0),
            Self::Eq => (a == b).into(),
            Self::Lt => (a < b).into(),
        })
    }
}
