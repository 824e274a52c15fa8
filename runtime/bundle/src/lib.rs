//! The Bundle loader, for the format of `docs/reference/bundle.md`.
//!
//! A test holds the types of the plan to `docs/reference/plan.schema.json`, which is the compiler's.
//!
//! A Bundle that loads is whole and consistent: every index in its plan points at something.

mod bound;
mod container;
mod elements;
mod expr;
mod functions;
mod owners;
mod plan;
mod reference;
mod scenario;
#[cfg(test)]
mod schema_tests;
mod site;
mod step;
mod symbols;
mod upgrade;
mod validate;

pub use bound::{Bound, Rule};
pub use container::Bundle;
pub use elements::{Column, ColumnForm, IfGone, IfNew, Role};
pub use expr::{Expr, Operator, Scope};
pub use functions::{Functions, KERNEL_FUNCTIONS, MODULE_FUNCTIONS, SlotsJudge};
pub use owners::{OwnerList, Owners};
pub use plan::{
    Allowed, Banner, BaselineScope, BytesJudge, Check, Cost, Detect, Escalate, EscalateScope,
    GroupJudge, Identity, Judge, Locate, LongRanges, Pack, Plan, Primitive, ProgramsJudge, Search,
    Severity, Target, TrackJudge, Trigger, WholeLabel,
};
pub use reference::{KernelLists, ModuleList, ReferenceJudge, ReferenceRules, Registry, Subject};
pub use scenario::{
    Change, Drill, Expectation, ExpectedOfCheck, ExpectedOfTrigger, Place, Precondition,
    SpareRange, Tamper, Test,
};
pub use site::{ApprovedModule, BuildId, Patch, SiteCopy};
pub use step::{DataPart, EmptyStatus, Entries, IfEmpty, Probe, Relocation, Root, Span, Step};
pub use symbols::Symbols;
