//! The judge of bytes that an image vouches for. `docs/kernel-code.md` explains the method.
//!
//! It knows x86, and no operating system: the sites, their forms and the way to every list come
//! from the Bundle. The BEM uses it through [`Judge`].

mod facts;
mod findings;
mod forms;
mod judge;
mod modules;
mod node;
mod object;
mod page;
mod placed;
mod registrations;
mod site;
mod sweep;
#[cfg(test)]
mod tests;
mod unknown_forms;

pub use judge::{Judge, State};
