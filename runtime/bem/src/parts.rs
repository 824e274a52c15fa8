//! Carries frames through a mailbox that is smaller than they are, with one SMI for each Part.
//!
//! Parts are not authenticated. Whoever alters one spoils the seal of the whole frame.

use std::time::{Duration, Instant};

use rimm_error::Result;
use rimm_hcm::{Hcm, Reply};
use rimm_wire::{HEADER_SIZE, Header, Kind, Layout, MAX_FRAME};

/// A Part's header, and then the length of the whole frame and this Part's offset in it.
const OVERHEAD: usize = HEADER_SIZE + 8;

/// What an exchange took besides the SMI in which the Inspector did the work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Detour {
    pub smis: u32,
    pub sent: usize,
    pub received: usize,
}

pub struct Answer {
    /// The whole frame, with the count of SMIs as it was when the Inspector made it.
    pub reply: Reply,
    pub detour: Detour,
    /// The longest wait for any one SMI.
    pub slowest: Duration,
}

/// An answer that breaks off, or whose Parts do not join, is returned as far as it makes a frame:
/// it is then not of the kind that was due.
pub async fn exchange(hcm: &mut dyn Hcm, frame: &[u8], window: usize) -> Result<Answer> {
    let (mut detour, mut slowest) = (Detour::default(), Duration::ZERO);
    let mut raise = async |frame: Vec<u8>| {
        let sent = Instant::now();
        let reply = hcm.exchange(&frame).await;
        slowest = slowest.max(sent.elapsed());
        reply
    };
    let mut pieces = cut(frame, window).into_iter().peekable();
    let mut reply = loop {
        let piece = pieces.next().expect("a frame has a last piece");
        let length = piece.len();
        let reply = raise(piece).await?;
        if pieces.peek().is_none() || !matches!(kind(&reply.frame), Some(Kind::More)) {
            break reply;
        }
        detour.smis += 1;
        detour.sent += length;
    };
    let mut joined = Vec::new();
    while let Some(total) = join(&mut joined, &reply.frame) {
        if joined.len() == total {
            reply.frame = joined;
            break;
        }
        let more = Header::frame(Kind::More, &(joined.len() as u32).to_le_bytes());
        reply.frame = raise(more).await?.frame;
        detour.smis += 1;
        detour.received += reply.frame.len();
    }
    Ok(Answer { reply, detour, slowest })
}

fn kind(frame: &[u8]) -> Option<Kind> {
    Some(Header::parse(frame).ok()?.0.kind)
}

fn cut(frame: &[u8], window: usize) -> Vec<Vec<u8>> {
    if frame.len() <= window {
        return vec![frame.into()];
    }
    let step = window - OVERHEAD;
    let part = |(number, bytes): (usize, &[u8])| {
        let [total, offset] = [frame.len(), number * step].map(|n| (n as u32).to_le_bytes());
        Header::frame(Kind::Part, &[&total, &offset, bytes].concat())
    };
    frame.chunks(step).enumerate().map(part).collect()
}

/// If `frame` is the Part that follows `joined`, adds it and gives the length of the whole.
fn join(joined: &mut Vec<u8>, frame: &[u8]) -> Option<usize> {
    let (header, body) = Header::parse(frame).ok()?;
    let (total, body) = body.split_first_chunk().filter(|_| header.kind == Kind::Part)?;
    let (offset, bytes) = body.split_first_chunk()?;
    let [total, offset] = [total, offset].map(|word| u32::from_le_bytes(*word) as usize);
    // Short Parts would let the node choose how many SMIs we raise.
    let least = total.checked_sub(offset)?.min(Layout::SMALLEST.window - OVERHEAD);
    let follows = total <= MAX_FRAME && offset == joined.len();
    (follows && (least..=total - offset).contains(&bytes.len())).then(|| {
        joined.extend(bytes);
        total
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: usize = Layout::SMALLEST.window;

    fn part(total: u32, offset: u32, length: usize) -> Vec<u8> {
        let body = [&total.to_le_bytes()[..], &offset.to_le_bytes(), &vec![7; length]].concat();
        Header::frame(Kind::Part, &body)
    }

    #[test]
    fn the_parts_of_a_frame_fit_the_window_and_join_again() {
        assert_eq!(cut(&[1; WINDOW], WINDOW), [[1; WINDOW]]);
        for length in [WINDOW + 1, 2 * (WINDOW - OVERHEAD), MAX_FRAME] {
            let frame: Vec<u8> = (0..length).map(|n| (n % 251) as u8).collect();
            let mut joined = Vec::new();
            for piece in cut(&frame, WINDOW) {
                assert!(piece.len() <= WINDOW);
                assert_eq!(join(&mut joined, &piece), Some(length));
            }
            assert_eq!(joined, frame);
        }
    }

    #[test]
    fn a_part_that_is_short_misplaced_or_too_long_is_not_joined() {
        let full = WINDOW - OVERHEAD;
        let wrong = [
            part(5000, 0, 1),
            part(5000, 1, full),
            part(10, 0, 11),
            part(10, 20, 0),
            part(MAX_FRAME as u32 + 1, 0, full),
            Header::frame(Kind::Part, &[0; 7]),
        ];
        assert_eq!(wrong.map(|frame| join(&mut Vec::new(), &frame)), [None; 6]);
        assert_eq!(join(&mut Vec::new(), &part(5000, 0, full)), Some(5000));
    }
}
