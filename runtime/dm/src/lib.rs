//! The Diagnosis Manager.
