//! The store of expected values and history.
