//! The vocabulary of a Plan file. The doc comments here are the JSON Schema's descriptions.
//!
//! A record is a JSON object or an XML element. Its lists are filled only from JSON: in XML, their
//! items follow as child elements.

use hcclang_ir::{CollectiveKind, Origin, SlotKind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::field::{Field, Text};
use super::version::{FORMAT, VERSION};
use crate::file::quoted;
use crate::json::Unparsed;

pub const OPS: [&str; 7] = ["copy", "reduce", "fold", "signal", "wait", "launch", "repeat"];

fn names<T: ToString>(all: &[T]) -> Vec<String> {
    all.iter().map(T::to_string).collect()
}

/// What every version of the format keeps. It is read first, as the rest may differ.
#[derive(Deserialize)]
pub struct VersionRecord<'a> {
    #[serde(default, borrow)]
    format: Text<'a>,
    #[serde(default)]
    version: Field<'a, u32>,
}

impl VersionRecord<'_> {
    pub fn check(&self, syntax: &str) -> Result<(), String> {
        match self.format.text() {
            Some(format) if format.eq_ignore_ascii_case(FORMAT) => {}
            other => {
                let has = other.map_or("missing".to_owned(), quoted);
                return Err(format!(
                    "this is {syntax}, but not a Plan: `format` is {has}, where a Plan has \"{FORMAT}\""
                ));
            }
        }
        match self.version.required_number("version")? {
            1..=VERSION => Ok(()),
            0 => Err(format!("{FORMAT} has no version 0; the first is 1")),
            newer => Err(format!(
                "this is {FORMAT} version {newer}, and this HCCLang reads versions up to {VERSION}; use a newer HCCLang"
            )),
        }
    }
}

/// Every rank's buffers and queues for one collective.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "HCCLang Plan")]
#[schemars(extend("required" = ["format", "version", "name", "grain", "collective", "ranks"]))]
pub struct PlanRecord<'a> {
    /// Marks the file as a Plan.
    #[serde(borrow, rename = "format")]
    #[schemars(extend("const" = FORMAT))]
    _format: Text<'a>,
    /// The version of the format.
    #[schemars(range(min = 1, max = VERSION))]
    pub version: Field<'a, u32>,
    /// The algorithm's name.
    pub name: Text<'a>,
    /// The engine whose limits the Plan claims to keep. Default: generic.
    #[serde(default)]
    pub target: Text<'a>,
    /// Where the Plan came from. Default: compiled.
    #[serde(default)]
    #[schemars(extend("enum" = names(Origin::ALL)))]
    pub origin: Text<'a>,
    /// The calls that it serves: any count, multiples of the grain, or exactly one. Default: any.
    #[serde(default)]
    #[schemars(extend("enum" = ["any", "multiples", "exactly"]))]
    pub counts: Text<'a>,
    /// If it serves exactly one count: the elements in a block.
    #[serde(default)]
    pub count: Field<'a, u64>,
    /// If it serves exactly one count: the bytes in an element.
    #[serde(default)]
    pub element_bytes: Field<'a, u64>,
    /// If that one call's blocks are uneven, displaced or empty: each one's elements, as in `3 0 5`.
    #[serde(default)]
    pub lengths: Text<'a>,
    /// With lengths: the element at which each input block starts, rank by rank: `0 3; 5 0`.
    #[serde(default)]
    pub input_displacements: Text<'a>,
    /// The same for the output.
    #[serde(default)]
    pub output_displacements: Text<'a>,
    /// The units in a block. Every fraction in the file is a whole number of units.
    #[schemars(range(min = 1, max = hcclang_ir::limits::GRAIN))]
    pub grain: Field<'a, u64>,
    #[schemars(with = "CollectiveRecord")]
    pub collective: Option<Unparsed<'a, CollectiveRecord<'a>>>,
    #[schemars(with = "Option<SymmetryRecord>")]
    pub symmetry: Option<Unparsed<'a, SymmetryRecord<'a>>>,
    #[schemars(with = "Vec<RankRecord>")]
    pub ranks: Option<Vec<Unparsed<'a, RankRecord<'a>>>>,
}

/// What the Plan claims to achieve.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", expecting = "an object for the collective")]
#[schemars(rename = "collective")]
pub struct CollectiveRecord<'a> {
    /// Which collective.
    #[serde(borrow)]
    #[schemars(extend("enum" = names(CollectiveKind::ALL)))]
    pub kind: Text<'a>,
    /// How many ranks take part.
    #[schemars(range(min = 1, max = hcclang_ir::limits::RANKS))]
    pub ranks: Field<'a, u32>,
    /// The root of a collective that has one. Default: 0.
    #[serde(default)]
    pub root: Field<'a, u32>,
    /// Whether input and output share memory. Default: false.
    #[serde(default)]
    pub in_place: Field<'a, bool>,
    /// The name of a custom collective.
    #[serde(default)]
    pub name: Text<'a>,
    /// The pairs of a sendrecv.
    #[serde(default)]
    pub pairs: Vec<Unparsed<'a, PairRecord<'a>>>,
    /// Each rank of a custom collective.
    #[serde(default)]
    pub members: Vec<Unparsed<'a, MemberRecord<'a>>>,
}

/// One block that a sendrecv moves.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object for a pair")]
#[schemars(rename = "pair")]
pub struct PairRecord<'a> {
    /// The sender.
    #[serde(borrow)]
    pub from: Field<'a, u32>,
    /// The receiver.
    pub to: Field<'a, u32>,
}

/// One rank's input and output in a custom collective.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object for a member")]
#[schemars(rename = "member")]
pub struct MemberRecord<'a> {
    /// Its position in the list, which is its rank.
    #[serde(default, borrow)]
    pub id: Field<'a, u32>,
    /// The blocks in its input.
    pub inputs: Field<'a, u32>,
    /// The blocks of its output.
    #[serde(default)]
    pub outputs: Vec<Unparsed<'a, OutputRecord<'a>>>,
}

/// One output block of a custom collective.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object for an output")]
#[schemars(rename = "output")]
pub struct OutputRecord<'a> {
    /// Its position in the list.
    #[serde(default, borrow)]
    pub id: Field<'a, u32>,
    /// The input blocks combined in it: `0:input[0] 1:input[0]`. With none, it is not judged.
    #[serde(default)]
    pub combines: Text<'a>,
}

/// The shifts under which ranks are alike. The Plan then lists only one rank of each orbit.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object for the symmetry")]
#[schemars(rename = "symmetry")]
pub struct SymmetryRecord<'a> {
    /// How many equal parts of a block the stripes count in. Default: 1.
    #[serde(default, borrow)]
    pub parts: Field<'a, u64>,
    /// By ascending stride.
    #[serde(default)]
    pub axes: Vec<Unparsed<'a, AxisRecord<'a>>>,
    /// Ascending and disjoint.
    #[serde(default)]
    pub stripes: Vec<Unparsed<'a, StripeRecord<'a>>>,
}

/// A digit of the ranks' numbers that shifts rotate: `rank / stride % length`.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object for an axis")]
#[schemars(rename = "axis")]
pub struct AxisRecord<'a> {
    /// Its position in the list.
    #[serde(default, borrow)]
    pub id: Field<'a, u32>,
    /// What one step adds to a rank's number.
    pub stride: Field<'a, u32>,
    /// How many steps lead back to the start.
    pub length: Field<'a, u32>,
}

/// A range of every block, whose slices rotate with the ranks.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object for a stripe")]
#[schemars(rename = "stripe")]
pub struct StripeRecord<'a> {
    /// Its first part.
    #[serde(borrow)]
    pub start: Field<'a, u64>,
    /// The part after its last.
    pub end: Field<'a, u64>,
    /// For each axis: how many parts one step moves a slice by, or 0, as in `1 8`.
    pub strides: Text<'a>,
    /// The axes whose slices lie in bit-reversed order, as in `0 1`.
    #[serde(default)]
    pub reversed: Text<'a>,
}

/// One rank's part of the Plan.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object for a rank")]
#[schemars(rename = "rank")]
pub struct RankRecord<'a> {
    /// Its position in the list or, with a symmetry, the lowest rank of the next orbit.
    #[serde(default, borrow)]
    pub id: Field<'a, u32>,
    /// Its buffers other than the input and the output.
    #[serde(default)]
    pub slots: Vec<Unparsed<'a, SlotRecord<'a>>>,
    /// They run concurrently. Queue 0 is the caller's stream.
    #[serde(default)]
    pub queues: Vec<Unparsed<'a, QueueRecord<'a>>>,
}

/// A buffer that is not the user's: a row of equally wide blocks.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object for a slot")]
#[schemars(rename = "slot")]
pub struct SlotRecord<'a> {
    /// Its position in the list.
    #[serde(default, borrow)]
    pub id: Field<'a, u32>,
    /// What memory it is. Default: scratch.
    #[serde(default)]
    #[schemars(extend("enum" = names(SlotKind::ALL)))]
    pub kind: Text<'a>,
    /// How many blocks it has. Default: 1.
    #[serde(default)]
    pub blocks: Field<'a, u32>,
    /// The width of each, as a fraction of a user's block: `1/8`.
    pub width: Text<'a>,
    /// How many such slots follow one another. Default: 1.
    #[serde(default)]
    pub copies: Field<'a, u32>,
    /// With a symmetry: the width of its tenants, if shifts move slices within them.
    #[serde(default)]
    pub tenant: Text<'a>,
    /// With a symmetry: the axes that rotate the numbers of its blocks, as in `0 1`.
    #[serde(default)]
    pub axes: Text<'a>,
}

/// Steps that run in order.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object for a queue")]
#[schemars(rename = "queue")]
pub struct QueueRecord<'a> {
    /// Its position in the list.
    #[serde(default, borrow)]
    pub id: Field<'a, u32>,
    #[serde(default)]
    pub steps: Vec<Unparsed<'a, StepRecord<'a>>>,
}

/// A transfer (copy, reduce or fold), a signal, a wait, a launch, or a repeat of the steps before it.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object for a step")]
#[schemars(rename = "step")]
#[schemars(extend("oneOf" = [
    {"properties": {"op": {"enum": ["copy", "reduce", "fold"]}}, "required": ["piece", "src", "dst"]},
    {"properties": {"op": {"const": "signal"}}, "required": ["to", "flag"]},
    {"properties": {"op": {"const": "wait"}}, "required": ["from", "flag"]},
    {"properties": {"op": {"const": "launch"}}},
    {"properties": {"op": {"const": "repeat"}}, "required": ["period", "steps"]},
]))]
pub struct StepRecord<'a> {
    /// What it does.
    #[serde(borrow)]
    #[schemars(extend("enum" = OPS))]
    pub op: Text<'a>,
    /// The part of a block that a transfer moves: `1/8..1/4`.
    #[serde(default)]
    pub piece: Text<'a>,
    /// How many consecutive blocks the piece covers. Default: 1.
    #[serde(default)]
    pub blocks: Field<'a, u32>,
    /// Which of a V variant's block lengths the piece is a fraction of. Default: 0.
    #[serde(default)]
    pub length: Field<'a, u32>,
    /// Where a transfer reads: `0:input[2]`, `1:slot0[0]+1/8`. A fold has spaces between several.
    #[serde(default)]
    pub src: Text<'a>,
    /// Where a transfer writes.
    #[serde(default)]
    pub dst: Text<'a>,
    /// The network layer of a transfer's link. Default: the lowest that joins the ranks.
    #[serde(default)]
    pub layer: Field<'a, u8>,
    /// A flag of its own rank that a transfer sets when complete, instead of blocking its queue.
    #[serde(default)]
    pub done: Field<'a, u32>,
    /// Whether a reduce is atomic, and so needs no order with other such. Default: false.
    #[serde(default)]
    pub atomic: Field<'a, bool>,
    /// The rank whose flag a signal sets.
    #[serde(default)]
    pub to: Field<'a, u32>,
    /// The rank whose signal a wait takes.
    #[serde(default)]
    pub from: Field<'a, u32>,
    /// Which flag: `3`, `ready` or `pacing:3`.
    #[serde(default)]
    pub flag: Text<'a>,
    /// The steps in one turn of a repeat. It continues the two turns before it.
    #[serde(default)]
    pub period: Field<'a, u32>,
    /// How many steps a repeat stands for.
    #[serde(default)]
    pub steps: Field<'a, u32>,
    /// Where the step came from: `ring.py:10`.
    #[serde(default)]
    pub line: Text<'a>,
    /// What an imported file calls the step on that line.
    #[serde(default)]
    pub step: Text<'a>,
}
