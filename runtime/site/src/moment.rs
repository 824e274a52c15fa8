//! A day or a time, as TOML writes it. Without an offset it is in UTC, and a day is its first second.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use rimm_error::{Error, Result};
use serde::{Deserialize, Serialize};
use toml::value::{Datetime, Offset};

use crate::TimeSpan;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub struct Moment(SystemTime);

impl Moment {
    pub fn now() -> Self {
        Self(SystemTime::now())
    }

    pub fn has_come(self) -> bool {
        self <= Self::now()
    }

    /// A moment, or a length of time from now, such as `30d`.
    pub fn from_now(text: &str) -> Result<Self> {
        let later = |span: TimeSpan| Self(SystemTime::now() + span.0);
        text.parse().or_else(|error: Error| {
            let cause = format!("{}, or a length of time such as 30d", error.cause);
            let span = TimeSpan::try_from(toml::Value::from(text));
            span.map(later).map_err(|_| Error::invalid(cause, ""))
        })
    }

    fn of(written: Datetime) -> Option<Self> {
        let day = humantime::parse_rfc3339(&format!("{}T00:00:00Z", written.date?)).ok()?;
        let minutes = written.time.map_or(0, |at| i64::from(at.hour) * 60 + i64::from(at.minute));
        let ahead = match written.offset {
            Some(Offset::Custom { minutes }) => minutes.into(),
            _ => 0,
        };
        let second = written.time.and_then(|at| at.second).unwrap_or(0);
        let seconds = (minutes - ahead) * 60 + i64::from(second);
        let shift = Duration::from_secs(seconds.unsigned_abs());
        let moment = if seconds < 0 { day - shift } else { day + shift };
        let last = humantime::parse_rfc3339("9999-12-31T23:59:59Z").ok()?;
        Some(Self(moment.clamp(SystemTime::UNIX_EPOCH, last)))
    }
}

impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let cause = || format!("{text} is not a date such as 2031-01-31 or 2031-01-31T18:00:00Z");
        text.parse().ok().and_then(Self::of).ok_or_else(|| Error::invalid(cause(), ""))
    }
}

impl TryFrom<toml::Value> for Moment {
    type Error = Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        match value {
            toml::Value::String(text) => text.parse(),
            toml::Value::Datetime(written) => written.to_string().parse(),
            other => other.to_string().parse(),
        }
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = humantime::format_rfc3339_seconds(self.0).to_string();
        f.write_str(whole.strip_suffix("T00:00:00Z").unwrap_or(&whole))
    }
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        moment.to_string()
    }
}
