//! The Host Communications Manager: it carries sealed frames to a node and raises the SMI.
//!
//! An HCM holds no channel key. It is trusted for two facts only: which Inspector key belongs to
//! this boot, and how many SMIs it raised. An in-band one knows neither, and says that it is in-band.

mod accept;
pub mod attached;
pub mod certificates;
mod client;
#[cfg(feature = "hosted")]
mod hosted;
pub mod in_band;
#[cfg(feature = "hosted")]
mod likeness;
pub mod lines;
pub mod mailbox;
#[cfg(feature = "hosted")]
mod page_server;
pub mod protocol;
mod revocation;
pub mod server;
#[cfg(feature = "hosted")]
pub mod snapshot;
pub mod socket;
pub mod tls;
mod transport;

pub use accept::accept_forever;
pub use async_trait::async_trait;
pub use client::{Client, connect};
#[cfg(feature = "hosted")]
pub use hosted::{Fault, Hosted, HostedHandle, operation};
#[cfg(feature = "hosted")]
pub use likeness::Likeness;
#[cfg(feature = "hosted")]
pub use rimm_capture as capture;
pub use rimm_inband::{Attestation, Nonce};
pub use rimm_wire::MAX_FRAME;
pub use transport::{ATTESTATION_KEY, Hcm, Reply, State, Status, Transport, check_frame};
