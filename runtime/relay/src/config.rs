//! The relay's config file.

use std::path::{Path, PathBuf};

use rimm_error::{Error, ErrorKind, Explain, Result};
use serde::Deserialize;

const FORMAT: i64 = 1;
const SEE: &str = "The guide \"A board with a BMC\" lists every setting.";
const LPC_UNIT: u64 = 64 << 10;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(rename = "format")]
    _format: i64,
    #[serde(default = "loopback")]
    pub listen: String,
    pub credentials: PathBuf,
    pub state: Option<PathBuf>,
    #[serde(default = "number::<60>")]
    pub settle_s: u64,
    #[serde(default)]
    pub emulated: bool,
    pub mailbox: MailboxPlace,
    gpio: Option<GpioLines>,
    lines_socket: Option<PathBuf>,
    pub redfish: Option<RedfishService>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MailboxPlace {
    pub device: PathBuf,
    #[serde(default)]
    pub offset: u64,
    pub size: u64,
    pub lpc_address: Option<u32>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GpioLines {
    pub smi: Line,
    pub platform_reset: Line,
    pub post_complete: Line,
    pub reset_button: Option<Line>,
    #[serde(default = "number::<100>")]
    pub smi_pulse_us: u64,
    #[serde(default = "number::<500>")]
    pub reset_pulse_ms: u64,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    pub chip: PathBuf,
    pub line: LineName,
    pub active_low: bool,
    #[serde(default)]
    pub open_drain: bool,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a line's number or its name")]
pub enum LineName {
    Number(u32),
    Name(String),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RedfishService {
    pub system: String,
    pub user: String,
    pub password_file: PathBuf,
    pub ca: Option<PathBuf>,
    #[serde(default)]
    pub reset_type: ResetType,
}

/// Only those that do not ask the host's OS.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub enum ResetType {
    #[default]
    ForceRestart,
    PowerCycle,
}

pub enum Wiring<'a> {
    Gpio(&'a GpioLines),
    Socket(&'a Path),
}

fn loopback() -> String {
    "127.0.0.1:7466".into()
}

fn number<const N: u64>() -> u64 {
    N
}

fn require(holds: bool, otherwise: impl Into<String>) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(otherwise, SEE)) }
}

fn within(name: &str, value: u64, least: u64, most: u64) -> Result<()> {
    let outside = format!("{name} is {value}, and must be from {least} to {most}");
    require((least..=most).contains(&value), outside)
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let text =
            rimm_files::read_text(path).explain(format!("cannot read {}", path.display()), SEE)?;
        let mut config = Self::parse(&text).map_err(|error| error.context(path.display()))?;
        let folder = path.parent().unwrap_or(path);
        config.paths().into_iter().for_each(|own| *own = folder.join(&own));
        Ok(config)
    }

    fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: Option<i64>,
        }
        match from_toml::<Version>(text)?.format {
            Some(FORMAT) => {}
            Some(other) => {
                let cause = format!("its format is {other}, and this release reads {FORMAT}");
                return Err(Error::unsupported(cause, "Upgrade rimm-hcm."));
            }
            None => return Err(Error::invalid("it has no format", "Start it with: format = 1")),
        }
        let config: Self = from_toml(text)?;
        config.validate().map(|()| config)
    }

    fn paths(&mut self) -> Vec<&mut PathBuf> {
        let mut paths = vec![&mut self.credentials, &mut self.mailbox.device];
        paths.extend(self.state.iter_mut().chain(&mut self.lines_socket));
        if let Some(gpio) = &mut self.gpio {
            let lines = [&mut gpio.smi, &mut gpio.platform_reset, &mut gpio.post_complete];
            paths.extend(lines.into_iter().chain(&mut gpio.reset_button).map(|one| &mut one.chip));
        }
        if let Some(redfish) = &mut self.redfish {
            paths.extend([&mut redfish.password_file].into_iter().chain(&mut redfish.ca));
        }
        paths
    }

    pub fn wiring(&self) -> Result<Wiring<'_>> {
        match (&self.gpio, &self.lines_socket) {
            (Some(lines), None) => Ok(Wiring::Gpio(lines)),
            (None, Some(path)) => Ok(Wiring::Socket(path)),
            _ => Err(Error::invalid("it must have either [gpio] or lines_socket", SEE)),
        }
    }

    fn validate(&self) -> Result<()> {
        within("settle_s", self.settle_s, 0, 600)?;
        let MailboxPlace { offset, size, lpc_address, .. } = self.mailbox;
        within("mailbox.size", size, 4096, 1 << 20)?;
        require(offset % 4 == 0, "mailbox.offset must be a multiple of 4")?;
        if let Some(address) = lpc_address {
            // The bridge has registers for the upper halves of addresses only, and masks the rest.
            let is_aligned = offset % size == 0 && u64::from(address) % size == 0;
            require(
                size >= LPC_UNIT && size.is_power_of_two() && is_aligned && offset >> 32 == 0,
                "with lpc_address, mailbox.size must be a power of two from 65536 up, and both \
                 offset and lpc_address must be 32-bit multiples of it",
            )?;
        }
        let Wiring::Gpio(gpio) = self.wiring()? else { return Ok(()) };
        within("gpio.smi_pulse_us", gpio.smi_pulse_us, 1, 100_000)?;
        within("gpio.reset_pulse_ms", gpio.reset_pulse_ms, 1, 10_000)?;
        require(
            !gpio.platform_reset.open_drain && !gpio.post_complete.open_drain,
            "open_drain is for outputs, and platform_reset and post_complete are inputs",
        )?;
        require(
            gpio.reset_button.is_none() || self.redfish.is_none(),
            "it has both gpio.reset_button and [redfish], and only one can reset the host",
        )
    }
}

/// The error does not quote the line, where someone may have put a password.
fn from_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    let parsed = toml::from_str(text);
    let at = parsed.as_ref().err().and_then(toml::de::Error::span).unwrap_or_default().start;
    let line = 1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count();
    let parsed = parsed.map_err(|error| error.message().to_owned());
    parsed.explain_as(ErrorKind::Invalid, format!("line {line}"), SEE)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../../tests/formats/rimm-hcm-1.toml");

    #[test]
    fn a_config_of_format_1_opens_and_its_paths_start_from_its_folder() {
        let config = Config::read(Path::new("../../tests/formats/rimm-hcm-1.toml")).unwrap();
        assert_eq!(config.credentials, Path::new("../../tests/formats/tls"));
        assert_eq!(config.mailbox.device, Path::new("/dev/aspeed-lpc-ctrl"));
        Config::read(Path::new("../../examples/bmc/rimm-hcm.toml")).unwrap();
    }

    #[test]
    fn a_config_saved_on_windows_opens() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))).unwrap();
        assert_eq!(Config::read(file.path()).unwrap().mailbox.size, 65536);
    }

    #[test]
    fn a_mistake_is_named() {
        for (right, wrong, named) in [
            ("format = 1", "format = 2\nnew = 1", "its format is 2"),
            ("format = 1", "", "no format"),
            ("format = 1", "format = 1\npassword = 'secret'", "line 2: unknown field `password`"),
            ("format = 1", "format = 1\nlines_socket = 'a'", "either [gpio] or lines_socket"),
            ("size = 0x10000", "size = 4095", "mailbox.size is 4095, and must be from 4096"),
            ("size = 0x10000", "size = 0x4000", "a power of two from 65536 up"),
            ("offset = 0", "offset = 2", "multiple of 4"),
            ("offset = 0", "offset = 0x1000", "multiples of it"),
            ("line = 7", "line = -7", "a line's number or its name"),
            ("line = 7, active_low = true", "line = 7", "missing field `active_low`"),
            ("line = 7", "line = 7, open_drain = true", "open_drain is for outputs"),
            ("[gpio]", "[gpio]\nreset_button = {chip='c', line=1, active_low=true}", "only one"),
            ("\"PowerCycle\"", "\"GracefulRestart\"", "expected `ForceRestart` or `PowerCycle`"),
        ] {
            assert!(SAMPLE.contains(right), "{right}");
            let error = Config::parse(&SAMPLE.replace(right, wrong)).unwrap_err();
            assert!(error.cause.contains(named) && !error.cause.contains("secret"), "{error}");
        }
    }
}
