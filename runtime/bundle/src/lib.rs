//! The Bundle loader.
