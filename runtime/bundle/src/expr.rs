//! Values that are known only on a node: they use its kernel base, or an earlier Result.

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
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
    Key {
        step: usize,
    },
    Count {
        step: usize,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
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
    fn base(&self) -> Result<u64, String>;
    fn cpu(&self) -> Result<u64, String>;
    fn word(&self, step: usize, index: usize) -> Result<u64, String>;
    fn key(&self, step: usize) -> Result<u64, String>;
    fn count(&self, step: usize) -> Result<u64, String>;

    fn given(&self) -> Result<u64, String> {
        Err("no word is given here".into())
    }
}

impl Default for Expr {
    fn default() -> Self {
        Self::Number(0)
    }
}

impl Expr {
    pub fn evaluate(&self, scope: &impl Scope) -> Result<u64, String> {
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
            Self::Key { step } => scope.key(*step),
            Self::Count { step } => scope.count(*step),
        }
    }

    /// The parts of this that refer to an earlier step, each with that step.
    pub fn words(&self) -> Vec<(usize, &Self)> {
        match self {
            Self::Number(_) | Self::Base | Self::Cpu | Self::Given => Vec::new(),
            Self::Binary(_, sides) => sides.iter().flat_map(Self::words).collect(),
            Self::If(parts) => parts.iter().flat_map(Self::words).collect(),
            Self::Word { step, .. } | Self::Key { step } | Self::Count { step } => {
                vec![(*step, self)]
            }
        }
    }

    fn from_json(json: &Value) -> Option<Self> {
        if let Some(number) = json.as_u64() {
            return Some(Self::Number(number));
        }
        let (head, arguments) = json.as_array()?.split_first()?;
        let index = |value: &Value| usize::try_from(value.as_u64()?).ok();
        let expr = Self::from_json;
        Some(match (head.as_str()?, arguments) {
            ("base", []) => Self::Base,
            ("cpu", []) => Self::Cpu,
            ("given", []) => Self::Given,
            ("word", [step, n]) => Self::Word { step: index(step)?, index: index(n)? },
            ("key", [step]) => Self::Key { step: index(step)? },
            ("count", [step]) => Self::Count { step: index(step)? },
            ("if", [a, b, c]) => Self::If(Box::new([expr(a)?, expr(b)?, expr(c)?])),
            (_, [a, b]) => {
                Self::Binary(Operator::deserialize(head).ok()?, Box::new([expr(a)?, expr(b)?]))
            }
            _ => return None,
        })
    }
}

impl TryFrom<Value> for Expr {
    type Error = String;

    fn try_from(json: Value) -> Result<Self, String> {
        Self::from_json(&json).ok_or_else(|| format!("{json} is not an expression"))
    }
}

impl Operator {
    fn apply(self, a: u64, b: u64) -> Result<u64, String> {
        let shift = u32::try_from(b).unwrap_or(u32::MAX);
        Ok(match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div => a.checked_div(b).ok_or("a value measured as 0 is used as a divisor")?,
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
