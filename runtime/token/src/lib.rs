//! P-256 keys that stay in a PKCS #11 token, and are named by a URI as in RFC 7512.
//!
//! The PIN comes only from a file, and no message holds it or repeats a URI.

mod login;
mod objects;
mod signer;
mod uri;

pub use objects::{PublicHalf, public_half};
pub use signer::TokenKey;
pub use uri::Uri;
