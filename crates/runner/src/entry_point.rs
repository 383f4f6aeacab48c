//! Finds the function of a project that does a collective, and knows its parameters.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

use difflib::sequencematcher::SequenceMatcher;
use hcclang_ir::CollectiveKind::{self, *};
use hcclang_ir::Side::{self, Input, Output};
use serde::{Deserialize, Serialize};

use crate::error::{Result, refused};

/// The library of HCCL's own collectives.
pub const HCCL_LIBRARY: &str = "libhccl.so";
/// What that library exports, without the prefix `Hccl`.
const STANDARD_FUNCTIONS: &str = "AllReduce Reduce ReduceScatter ReduceScatterV AllGather \
    AllGatherV Broadcast Scatter AlltoAll AlltoAllV AlltoAllVC Send Recv BatchSendRecv";
/// What a selector in HCCL's plugin format exports.
const SELECTOR_FUNCTIONS: [&str; 2] = ["Select", "HcclAlgoPluginQueryEntries"];
const SUGGESTIONS: usize = 8;

/// A parameter of a collective's function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
    Buffer(Side),
    Count,
    Type,
    Op,
    Root,
    /// The elements of all blocks together.
    TotalCount(Side),
    Counts(Side),
    Displacements(Side),
    CountMatrix,
}

/// A collective's usual function name, and its parameters before the communicator and the stream.
fn signature(kind: CollectiveKind) -> (&'static str, &'static [Parameter]) {
    use Parameter::*;
    const IN: Parameter = Buffer(Input);
    const OUT: Parameter = Buffer(Output);
    match kind {
        AllReduce => ("HcclAllReduce", &[IN, OUT, Count, Type, Op]),
        Reduce => ("HcclReduce", &[IN, OUT, Count, Type, Op, Root]),
        ReduceScatter => ("HcclReduceScatter", &[IN, OUT, Count, Type, Op]),
        AllGather => ("HcclAllGather", &[IN, OUT, Count, Type]),
        Scatter => ("HcclScatter", &[IN, OUT, Count, Type, Root]),
        Gather => ("HcclGather", &[IN, OUT, Count, Type, Root]),
        Broadcast => ("HcclBroadcast", &[OUT, Count, Type, Root]),
        All2All => ("HcclAlltoAll", &[IN, Count, Type, OUT, Count, Type]),
        ReduceScatterV => (
            "HcclReduceScatterV",
            &[IN, Counts(Input), Displacements(Input), OUT, TotalCount(Output), Type, Op],
        ),
        AllGatherV => (
            "HcclAllGatherV",
            &[IN, TotalCount(Input), OUT, Counts(Output), Displacements(Output), Type],
        ),
        All2AllV => (
            "HcclAlltoAllV",
            &[
                IN,
                Counts(Input),
                Displacements(Input),
                Type,
                OUT,
                Counts(Output),
                Displacements(Output),
                Type,
            ],
        ),
        SendRecv => ("HcclSendRecv", &[IN, OUT, Count, Type]),
        Custom => ("HcclCustom", &[IN, OUT, Count, Type, Op]),
    }
}

/// Whether a collective's function takes a reduction operator.
pub fn takes_operator(kind: CollectiveKind) -> bool {
    signature(kind).1.contains(&Parameter::Op)
}

/// The function to call, or a pair of functions that send and receive.
#[derive(Debug)]
pub struct EntryPoint {
    pub(crate) library: PathBuf,
    pub(crate) symbols: Vec<String>,
    pub(crate) parameters: &'static [Parameter],
    /// Whether [`Parameter::Count`] is in bytes.
    pub(crate) takes_bytes: bool,
}

impl EntryPoint {
    /// Whether PyTorch calls this function, which it does only in place.
    pub fn must_work_in_place(&self) -> bool {
        self.symbols == ["HcclAllReduce"]
    }
}

impl fmt::Display for EntryPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.symbols.join(" and "))
    }
}

/// A C function of a project.
#[derive(Debug, Serialize, Deserialize)]
pub struct Export {
    pub library: OsString,
    /// In the library, in hexadecimal.
    pub address: String,
    /// Whether its count is in bytes.
    pub takes_bytes: bool,
}

/// The C functions of a project, by name.
#[derive(Debug, Default)]
pub struct Exports(pub(crate) BTreeMap<String, Export>);

impl Exports {
    /// The collective that the project is for, by its functions' names or else by `generated_for`.
    pub fn only_collective(&self, generated_for: &[CollectiveKind]) -> Result<CollectiveKind> {
        let named = self.named_collectives();
        match if named.is_empty() { generated_for } else { &named } {
            [first, others @ ..] if others.iter().all(|other| other == first) => Ok(*first),
            _ => {
                let names = self.candidates().join(", ");
                let names = if names.is_empty() { "no C function" } else { &names };
                Err(refused(format_args!("give --collective; the project exports {names}")))
            }
        }
    }

    /// The function for a collective. `symbol` is the user's choice: one name, or two with a comma.
    pub fn entry_point(&self, kind: CollectiveKind, symbol: Option<&str>) -> Result<EntryPoint> {
        let (usual, mut parameters) = signature(kind);
        let mut symbols = match symbol {
            Some(names) => names.split(',').map(str::to_owned).collect(),
            None => self.usual_symbols(kind),
        };
        if symbols.is_empty() {
            symbols.push(match self.candidates()[..] {
                [only] if self.named_collectives().is_empty() => only.to_owned(),
                _ => usual.to_owned(),
            });
        }
        if let Some(missing) = symbols.iter().find(|&name| !self.0.contains_key(name)) {
            let advice = match &self.most_similar(missing)[..] {
                [] => "declare it extern \"C\"".to_owned(),
                similar => format!("it exports {}", similar.join(", ")),
            };
            return Err(refused(format_args!(
                "the project does not export {missing}; {advice}; see --symbol"
            )));
        }
        if symbols.len() > if kind == SendRecv { 2 } else { 1 } {
            return Err(refused(
                "give one symbol or, for sendrecv, two: the sender's and the receiver's",
            ));
        }
        // A C function's name is all that tells its signature.
        if kind == All2AllV && ["VC", "VCCustom"].iter().any(|end| symbols[0].ends_with(end)) {
            use Parameter::*;
            parameters = &[Buffer(Input), CountMatrix, Type, Buffer(Output), Type];
        }
        let Export { ref library, takes_bytes, .. } = self.0[&symbols[0]];
        Ok(EntryPoint { library: library.into(), symbols, parameters, takes_bytes })
    }

    /// The file names of the libraries that a job must preload to get their collectives. One that has
    /// HCCL's own name needs no preloading, since it is first on the library path.
    pub(crate) fn replacements(&self) -> Vec<&OsStr> {
        let standard =
            STANDARD_FUNCTIONS.split(' ').filter_map(|it| self.0.get(&format!("Hccl{it}")));
        let mut names =
            Vec::from_iter(standard.filter_map(|it| Path::new(&it.library).file_name()));
        names.retain(|&name| name != HCCL_LIBRARY);
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The collectives whose functions it has under their usual names.
    pub fn named_collectives(&self) -> Vec<CollectiveKind> {
        let kinds = CollectiveKind::ALL.iter().copied();
        kinds.filter(|&kind| !self.usual_symbols(kind).is_empty()).collect()
    }

    fn usual_symbols(&self, kind: CollectiveKind) -> Vec<String> {
        let find = |usual: &str| {
            let in_plugin = usual.replace("Hccl", "HcclAlgoPlugin").replace("AlltoAll", "AllToAll");
            let spellings = [usual.to_owned(), format!("{usual}Custom"), in_plugin];
            spellings.into_iter().find(|name| self.0.contains_key(name))
        };
        match (find(signature(kind).0), kind) {
            (None, All2AllV) => Vec::from_iter(find("HcclAlltoAllVC")),
            (None, SendRecv) => {
                find("HcclSend").zip(find("HcclRecv")).map_or(Vec::new(), |(a, b)| vec![a, b])
            }
            (found, _) => Vec::from_iter(found),
        }
    }

    /// The functions that may be operators.
    fn candidates(&self) -> Vec<&str> {
        let has_selector = SELECTOR_FUNCTIONS.iter().all(|&name| self.0.contains_key(name));
        let is_other = |name: &str| {
            name.to_lowercase().ends_with("kernel")
                || (has_selector && SELECTOR_FUNCTIONS.contains(&name))
        };
        self.0.keys().map(String::as_str).filter(|name| !is_other(name)).collect()
    }

    fn most_similar(&self, wanted: &str) -> Vec<&str> {
        let score = |name: &str| SequenceMatcher::new(name.as_bytes(), wanted.as_bytes()).ratio();
        let mut names = self.candidates();
        names.sort_by_cached_key(|&name| std::cmp::Reverse((score(name).to_bits(), name)));
        names.truncate(SUGGESTIONS);
        names
    }
}
