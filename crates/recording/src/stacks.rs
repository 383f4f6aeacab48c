//! Turns call stacks into the user's own source lines.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use addr2line::Loader;
use hcclang_ir::{Fault, Label, Source};
use rustc_hash::FxHashMap;

use crate::event::StackFrame;

/// An index into [`Stacks`].
pub type StackId = u32;

/// Code from these folders is the system's or the toolkit's, though it is inlined in the user's.
const NOT_THE_USERS: [&str; 13] = [
    "/usr/include/",
    "/usr/lib/",
    "/include/c++/",
    "/include/acl/",
    "/include/hccl/",
    "/include/hcomm/",
    "/hcomm/ccu/",
    "/pkg_inc/",
    "/include/hcclang/",
    "/asc/include/",
    "/asc/impl/",
    "/tikcfw/",
    // HCCL's own copy of the CCU's headers.
    "/hcomm_dlsym/",
];

/// The callers that a fault shows under one step.
const CALLERS_SHOWN: usize = 3;

#[derive(Debug, Default)]
pub struct Stack {
    pub frames: Vec<StackFrame>,
    /// Innermost first, inlined functions too. No two stacks share an `Arc`, so a label's source
    /// leads back to its stack.
    pub lines: Vec<Arc<Source>>,
    /// The symbol of each frame that has one.
    pub symbols: Vec<String>,
    /// The C function by which the innermost frame's library was entered.
    pub entry_point: Option<String>,
}

/// The line tables of the programs and libraries that were run. Runs of one build share them, as a
/// large library's take longer to read than a run takes.
#[derive(Default)]
pub struct DebugInfo {
    roots: Vec<PathBuf>,
    modules: Mutex<FxHashMap<String, Option<Loader>>>,
}

impl DebugInfo {
    /// Source files under one of `roots` will be named relative to it.
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self { roots, modules: Mutex::default() }
    }
}

impl std::fmt::Debug for DebugInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DebugInfo").field("roots", &self.roots).finish_non_exhaustive()
    }
}

/// Every distinct stack of a run.
#[derive(Debug, Default)]
pub struct Stacks {
    all: Vec<Stack>,
    ids: FxHashMap<Vec<StackFrame>, StackId>,
}

impl Stacks {
    pub fn intern(&mut self, frames: Vec<StackFrame>) -> StackId {
        *self.ids.entry(frames).or_insert_with_key(|frames| {
            self.all.push(Stack { frames: frames.clone(), ..Stack::default() });
            self.all.len() as StackId - 1
        })
    }

    pub fn get(&self, id: StackId) -> &Stack {
        &self.all[id as usize]
    }

    /// Looks up every frame.
    pub fn resolve(&mut self, DebugInfo { roots, modules }: &DebugInfo) {
        let mut modules = modules.lock().unwrap_or_else(PoisonError::into_inner);
        for Stack { frames, lines, symbols, entry_point } in &mut self.all {
            for StackFrame { module, offset } in &*frames {
                let load = || (!is_system(module)).then(|| Loader::new(module).ok()).flatten();
                let Some(loader) = modules.entry(module.clone()).or_insert_with(load) else {
                    continue;
                };
                // The call is the instruction before the return address.
                let address = offset.saturating_sub(1);
                lines.extend(locations(loader, address, roots).into_iter().map(Arc::new));
                let symbol = loader.find_symbol(address);
                symbols.extend(symbol.map(str::to_owned));
                if *module == frames[0].module {
                    *entry_point = symbol.filter(|name| !name.starts_with('_')).map(str::to_owned);
                }
            }
        }
    }

    pub fn source(&self, id: StackId) -> Option<Arc<Source>> {
        self.get(id).lines.first().cloned()
    }

    /// A label at the stack's innermost line, or else one that names its module.
    pub fn label(&self, id: StackId, text: String) -> Label {
        match (self.source(id), self.get(id).frames.first()) {
            (None, Some(StackFrame { module, offset })) => {
                let text = format!("{text} (at {module}+{offset:#x})");
                Label { lacks_debug_info: true, ..Label::new(None, text) }
            }
            (source, _) => Label::new(source, text),
        }
    }

    /// Follows each label with its callers: `at_least` of them, and for a line in a wrapper as many
    /// as distinguish this use of it from the others.
    pub fn add_callers(&self, fault: &mut Fault, at_least: usize) {
        let labels_traced = if at_least > 0 { 3 } else { 2 };
        for (nth, label) in std::mem::take(&mut fault.labels).into_iter().enumerate() {
            let is_own = |stack: &&Stack| {
                stack
                    .lines
                    .first()
                    .zip(label.source.as_ref())
                    .is_some_and(|(a, b)| Arc::ptr_eq(a, b))
            };
            let own = self.all.iter().find(is_own).filter(|_| nth < labels_traced);
            fault.labels.push(label);
            let Some(own) = own else { continue };
            let parting =
                |other: &Stack| own.lines.iter().zip(&other.lines).position(|(a, b)| a != b);
            let depth =
                self.all.iter().filter_map(parting).filter(|&depth| depth <= CALLERS_SHOWN).max();
            let callers = own.lines[1..].iter().take(depth.unwrap_or(0).max(at_least));
            fault
                .labels
                .extend(callers.map(|line| Label::new(Some(Arc::clone(line)), "called from here")));
        }
    }
}

/// Whether a module is one of the system's libraries.
pub fn is_system(module: &str) -> bool {
    module.starts_with("/usr/lib") || module.starts_with("/lib")
}

fn locations(loader: &Loader, address: u64, roots: &[PathBuf]) -> Vec<Source> {
    let Ok(mut frames) = loader.find_frames(address) else { return Vec::new() };
    let frames = std::iter::from_fn(|| frames.next().ok().flatten());
    let source = |location: addr2line::Location| {
        let path = normalized(Path::new(location.file?));
        let name = roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(&path);
        let file = name.to_string_lossy().into_owned();
        let foreign = NOT_THE_USERS.iter().any(|folder| file.contains(folder));
        (!foreign).then_some(Source { file, line: location.line?, step: None })
    };
    frames.filter_map(|frame| source(frame.location?)).collect()
}

/// Without `..`, which include paths are full of.
fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            _ => plain.push(component),
        }
    }
    plain
}
