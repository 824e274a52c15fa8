//! The memory that the BMC shares with its host, mapped from a device file.
//!
//! The drivers offer `mmap` and no `read`, and map the memory uncached. On ARM an unaligned access
//! to such memory faults, and `memcpy` makes those, so every access here is aligned and volatile.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::atomic::{Ordering, fence};

use memmap2::{MmapOptions, MmapRaw};
use rimm_error::{Error, ErrorKind, Explain, Result};

use crate::config::MailboxPlace;

const WORD: usize = size_of::<u32>();

/// The argument of the `aspeed-lpc-ctrl` driver's requests.
#[repr(C)]
struct LpcMapping {
    window_type: u8,
    window_id: u8,
    flags: u16,
    address: u32,
    offset: u32,
    size: u32,
}

const LPC_MAP: libc::Ioctl = libc::_IOW::<LpcMapping>(0xb2, 1);
const LPC_MEMORY_WINDOW: u8 = 2;

pub struct Window {
    device: File,
    memory: MmapRaw,
}

impl Window {
    pub fn open(place: &MailboxPlace) -> Result<Self> {
        let MailboxPlace { device, offset, size, .. } = place;
        let doing = format!("cannot map {size} bytes at {offset:#x} of {}", device.display());
        let cure = "Check [mailbox] against the device tree. The driver must offer mmap.";
        // /dev/mem maps uncached only with O_SYNC.
        let mut options = File::options();
        let device = options.read(true).write(true).custom_flags(libc::O_SYNC).open(device);
        let device = device.explain(&doing, cure)?;
        let file = device.metadata().explain(&doing, cure)?;
        if file.is_file() && file.len() < offset.saturating_add(*size) {
            return Err(Error::invalid(format!("{doing}: it has {} bytes", file.len()), cure));
        }
        let memory = MmapOptions::new().offset(*offset).len(*size as usize).map_raw(&device);
        Ok(Self { memory: memory.explain(&doing, cure)?, device })
    }

    /// Has an ASPEED BMC answer for this memory on the host's LPC bus, if `place` says where.
    pub fn show_to_host(&self, place: &MailboxPlace) -> Result<()> {
        let Some(address) = place.lpc_address else { return Ok(()) };
        let (offset, size) = (place.offset as u32, place.size as u32);
        let window_type = LPC_MEMORY_WINDOW;
        let mapping = LpcMapping { window_type, window_id: 0, flags: 0, address, offset, size };
        // SAFETY: the descriptor is open, and the request only reads one `LpcMapping`.
        match unsafe { libc::ioctl(self.device.as_raw_fd(), LPC_MAP, &raw const mapping) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()).explain_as(
                ErrorKind::Unsupported,
                format!("cannot map {} to the host's LPC bus", place.device.display()),
                "lpc_address needs the driver aspeed-lpc-ctrl, with a memory-region.",
            ),
        }
    }

    /// The accesses that cover `length` bytes: for each its address, its place and its width.
    fn accesses(
        &self,
        offset: u64,
        length: usize,
    ) -> io::Result<impl Iterator<Item = (*mut u8, usize, usize)>> {
        if offset.saturating_add(length as u64) > self.memory.len() as u64 {
            return Err(io::Error::other("the access is past the end of the mailbox"));
        }
        let (start, mut done) = (self.memory.as_mut_ptr().wrapping_add(offset as usize), 0);
        Ok(std::iter::from_fn(move || {
            let (address, at) = (start.wrapping_add(done), done);
            let is_word = address.cast::<u32>().is_aligned() && at + WORD <= length;
            done += if is_word { WORD } else { 1 };
            (at < length).then_some((address, at, done - at))
        }))
    }
}

impl FileExt for Window {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        for (address, at, width) in self.accesses(offset, bytes.len())? {
            // SAFETY: the access is inside the mapping, and aligned for its width.
            unsafe {
                match width {
                    WORD => bytes[at..][..WORD]
                        .copy_from_slice(&address.cast::<u32>().read_volatile().to_ne_bytes()),
                    _ => bytes[at] = address.read_volatile(),
                }
            }
        }
        fence(Ordering::SeqCst);
        Ok(bytes.len())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        for (address, at, width) in self.accesses(offset, bytes.len())? {
            // SAFETY: as above.
            unsafe {
                match bytes[at..][..width].try_into() {
                    Ok(word) => address.cast::<u32>().write_volatile(u32::from_ne_bytes(word)),
                    Err(_) => address.write_volatile(bytes[at]),
                }
            }
        }
        fence(Ordering::SeqCst);
        Ok(bytes.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(file: &tempfile::NamedTempFile, offset: u64, size: u64) -> MailboxPlace {
        file.as_file().set_len(8192).unwrap();
        MailboxPlace { device: file.path().into(), offset, size, lpc_address: None }
    }

    #[test]
    fn bytes_of_any_alignment_reach_the_device_and_no_others_change() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let window = Window::open(&place(&file, 100, 4096)).unwrap();
        let mut expected = vec![0; 8192];
        for (start, length) in (0..8).flat_map(|start| (0..14).map(move |n| (start, n))) {
            let bytes: Vec<u8> = (0..length).map(|n| (16 * start + length + n) as u8).collect();
            window.write_all_at(&bytes, start as u64).unwrap();
            expected[100 + start..][..length].copy_from_slice(&bytes);
            let mut back = vec![0; length];
            window.read_exact_at(&mut back, start as u64).unwrap();
            assert_eq!((back, &std::fs::read(&file).unwrap()), (bytes, &expected));
        }
    }

    #[test]
    fn nothing_past_the_end_is_touched() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let window = Window::open(&place(&file, 0, 4096)).unwrap();
        assert!(window.write_all_at(&[1; 2], 4095).is_err());
        assert!(window.read_exact_at(&mut [0], u64::MAX).is_err());
        let error = Window::open(&place(&file, 4100, 4096)).err().unwrap();
        assert!(error.cause.ends_with("it has 8192 bytes"), "{error}");
    }

    #[test]
    fn only_the_lpc_driver_takes_an_lpc_address() {
        assert_eq!(LPC_MAP, 0x4010_b201);
        let file = tempfile::NamedTempFile::new().unwrap();
        let place = MailboxPlace { lpc_address: Some(0), ..place(&file, 0, 4096) };
        let error = Window::open(&place).unwrap().show_to_host(&place).unwrap_err();
        assert!(error.cure.contains("aspeed-lpc-ctrl"));
    }
}
