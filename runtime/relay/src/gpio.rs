//! The lines, through the kernel's GPIO character device.
//!
//! The kernel queues every edge with its time, so a pulse between two looks is not missed. It
//! tells an edge's direction by reading the line afterwards, which is wrong for a short pulse. So
//! only the times are used.

use std::sync::Arc;
use std::time::Duration;

use gpiocdev::line::{Drive, EdgeDetection, Value};
use gpiocdev::{Chip, Request};
use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::async_trait;

use crate::config::{GpioLines, Line, LineName};
use crate::lines::{Levels, Lines};

const CURE: &str = "`gpioinfo` lists each chip's lines, and the programs that hold them.";
/// More than the kernel queues for one line.
const MAX_EDGES: usize = 64;

enum Direction {
    Input,
    Output,
}

pub struct Gpio {
    smi: Request,
    smi_pulse: Duration,
    reset_button: Option<Arc<Request>>,
    reset_pulse: Duration,
    platform_reset: Request,
    post_complete: Request,
    resets: u64,
    /// The times of the latest edges.
    reset_at: u64,
    post_at: u64,
}

fn request(name: &str, line: &Line, direction: Direction) -> Result<Request> {
    let doing = format!("cannot use gpio.{name} on {}", line.chip.display());
    let chip = Chip::from_path(&line.chip).explain_as(ErrorKind::Io, &doing, CURE)?;
    let offset = match &line.line {
        LineName::Number(offset) => *offset,
        LineName::Name(name) => {
            let missing = || Error::not_found(format!("{doing}: it has no line {name:?}"), CURE);
            chip.find_line_info(name).ok_or_else(missing)?.offset
        }
    };
    let info = chip.line_info(offset).explain_as(
        ErrorKind::NotFound,
        format!("{doing}: it has no line {offset}"),
        CURE,
    )?;
    if info.used {
        return Err(Error::busy(
            format!("{doing}: line {offset} is held by {:?}", info.consumer),
            "A line has one holder. Stop that program, or have it serve a lines_socket.",
        ));
    }
    let mut builder = Request::builder();
    builder.on_chip(&line.chip).with_consumer("rimm-hcm").with_line(offset);
    match direction {
        Direction::Input => builder.as_input().with_edge_detection(EdgeDetection::BothEdges),
        Direction::Output => builder.as_output(Value::Inactive),
    };
    if line.active_low {
        builder.as_active_low();
    }
    if line.open_drain {
        builder.with_drive(Drive::OpenDrain);
    }
    builder.request().explain_as(ErrorKind::Io, &doing, CURE)
}

/// The time of the latest edge that has come since the last call.
fn latest_edge(line: &Request) -> gpiocdev::Result<Option<u64>> {
    let mut latest = None;
    for _ in 0..MAX_EDGES {
        if !line.has_edge_event()? {
            break;
        }
        latest = Some(line.read_edge_event()?.timestamp_ns);
    }
    Ok(latest)
}

fn pulse(line: &Request, length: Duration) -> Result<()> {
    let set =
        |value| line.set_lone_value(value).explain_as(ErrorKind::Io, "cannot set a line", CURE);
    set(Value::Active)?;
    std::thread::sleep(length);
    set(Value::Inactive)
}

impl Gpio {
    pub fn request(lines: &GpioLines) -> Result<Self> {
        let button = |line| request("reset_button", line, Direction::Output).map(Arc::new);
        Ok(Self {
            smi: request("smi", &lines.smi, Direction::Output)?,
            smi_pulse: Duration::from_micros(lines.smi_pulse_us),
            reset_button: lines.reset_button.as_ref().map(button).transpose()?,
            reset_pulse: Duration::from_millis(lines.reset_pulse_ms),
            platform_reset: request("platform_reset", &lines.platform_reset, Direction::Input)?,
            post_complete: request("post_complete", &lines.post_complete, Direction::Input)?,
            resets: 0,
            reset_at: 0,
            post_at: 0,
        })
    }

    fn read(&mut self) -> gpiocdev::Result<Levels> {
        let mut in_reset = self.platform_reset.lone_value()? == Value::Active;
        let is_high = self.post_complete.lone_value()? == Value::Active;
        self.post_at = latest_edge(&self.post_complete)?.unwrap_or(self.post_at);
        if let Some(time) = latest_edge(&self.platform_reset)? {
            // What was read above may be from before this edge, so it counts for nothing.
            (self.resets, self.reset_at, in_reset) = (self.resets + 1, time, true);
        }
        let post_complete = !in_reset && (is_high || self.post_at > self.reset_at);
        Ok(Levels { resets: self.resets, in_reset, post_complete, booting: false })
    }
}

#[async_trait]
impl Lines for Gpio {
    async fn sense(&mut self) -> Result<Levels> {
        self.read().explain_as(ErrorKind::Io, "cannot read the host's lines", CURE)
    }

    async fn raise_smi(&mut self) -> Result<()> {
        pulse(&self.smi, self.smi_pulse)
    }

    async fn press_reset(&mut self) -> Result<()> {
        let button = self.reset_button.clone().ok_or_else(|| {
            let cure = "Give gpio.reset_button or [redfish] in the config of rimm-hcm.";
            Error::unsupported("this HCM has no way to reset the host", cure)
        })?;
        // The lines are watched meanwhile, and the process does not end with the button held.
        let length = self.reset_pulse;
        tokio::task::spawn_blocking(move || {
            pulse(&button, length).unwrap_or_else(|error| tracing::error!("{error}"));
        });
        Ok(())
    }
}
