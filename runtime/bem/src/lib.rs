//! The Backend Manager.
