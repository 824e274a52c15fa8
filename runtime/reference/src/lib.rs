//! The judge of bytes that an image vouches for. `docs/kernel-code.md` explains the method.
//!
//! It knows x86, and no operating system: the sites, their forms and the way to every list come
//! from the Bundle. The BEM uses it through [`Judge`].

mod approved;
mod columns;
mod data;
mod excerpt;
mod facts;
mod findings;
mod forms;
mod function_names;
mod judge;
mod module_data;
mod modules;
mod node;
mod object;
mod other_builds;
mod page;
mod placed;
mod placed_data;
mod prediction;
mod registrations;
mod site;
mod sweep;
#[cfg(test)]
mod tests;
mod unknown_forms;
mod validated;

pub use function_names::FunctionNames;
pub use judge::{Judge, State};
