//! The Plan file format: one vocabulary, in two syntaxes.
//!
//! Either reader fills the [`records`], which [`build`] and [`collective`] turn into a Plan.
//! [`write`] walks a Plan and prints it through either [`syntax`].

mod build;
mod collective;
mod field;
mod from_json;
mod from_xml;
mod notation;
mod records;
mod repeat;
mod symmetry;
mod syntax;
mod version;
mod write;

use hcclang_ir::{Interrupt, Interrupted, Plan, SymmetricPlan};

pub use from_json::from_json;
pub use from_xml::from_xml;

/// Writes a Plan as XML, one step a line.
pub fn to_xml(plan: &Plan, interrupt: &Interrupt) -> Result<String, Interrupted> {
    write::write::<syntax::Xml>(plan, None, interrupt)
}

/// Writes a Plan as JSON, one step a line.
pub fn to_json(plan: &Plan, interrupt: &Interrupt) -> Result<String, Interrupted> {
    write::write::<syntax::Json>(plan, None, interrupt)
}

/// Writes a symmetric Plan as XML: only its representatives, with repeats for their regular steps.
pub fn symmetric_to_xml(
    plan: &SymmetricPlan,
    interrupt: &Interrupt,
) -> Result<String, Interrupted> {
    write::write::<syntax::Xml>(&plan.base, Some(plan), interrupt)
}

/// The same as JSON.
pub fn symmetric_to_json(
    plan: &SymmetricPlan,
    interrupt: &Interrupt,
) -> Result<String, Interrupted> {
    write::write::<syntax::Json>(&plan.base, Some(plan), interrupt)
}

/// The JSON Schema of a Plan file.
pub fn json_schema() -> String {
    format!("{:#}\n", schemars::schema_for!(records::PlanRecord).as_value())
}
