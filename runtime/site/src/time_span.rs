//! A length of time, written as `"500ms"`, `"90s"` or `"1h 30m"`.

use std::fmt;
use std::time::Duration;

use rimm_error::{Error, Result};
use serde::{Deserialize, Serialize};

const LONGEST: Duration = Duration::from_secs(3650 * 86_400);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub struct TimeSpan(pub Duration);

impl TimeSpan {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// A time from a Bundle, brought within what a config allows.
    pub fn clamped(ms: u64) -> Self {
        Self(Duration::from_millis(ms.max(1)).min(LONGEST))
    }

    pub fn ms(self) -> i64 {
        self.0.as_millis() as i64
    }
}

impl TryFrom<toml::Value> for TimeSpan {
    type Error = Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        // The library reads "M" as months, which nobody who writes "5M" here means.
        let parsed = value.as_str().map(|text| humantime::parse_duration(&text.to_lowercase()));
        match parsed {
            Some(Ok(span)) if (Duration::from_millis(1)..=LONGEST).contains(&span) => {
                Ok(Self(span))
            }
            _ => {
                let cause =
                    format!("{value} is not a time from \"1ms\" to \"3650d\", such as \"30s\"");
                Err(Error::invalid(cause, ""))
            }
        }
    }
}

impl fmt::Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl From<TimeSpan> for String {
    fn from(span: TimeSpan) -> Self {
        span.to_string()
    }
}
