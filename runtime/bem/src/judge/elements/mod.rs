//! The judges whose records are the elements of a walk, with a value for each of some columns.

pub mod group;
mod history;
mod rows;
pub mod track;
