//! What `generate` returns, and its text.

use std::fmt;
use std::path::PathBuf;

use hcclang_ir::show_size;
use serde::{Serialize, Serializer};

use crate::report::OverallVerdict;
use crate::text::{fixed, listed, not_proved};

/// The predicted time of a Plan in the form that the operator runs.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ShippedTime {
    /// The Plan's name.
    pub name: String,
    /// The engine that runs it.
    pub target: &'static str,
    /// The cluster, and its links that are down.
    pub topology: String,
    /// The bytes of a rank's larger buffer.
    pub size: u64,
    /// Microseconds.
    pub time_us: f64,
}

/// What `generate` wrote.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Generation {
    /// `Ok` or `Unproved`.
    pub verdict: OverallVerdict,
    /// What could not be judged.
    pub unproved: Vec<String>,
    /// The engine, or both with a comma between them.
    pub target: String,
    /// The functions that the library exports.
    pub symbols: Vec<String>,
    /// A line for each algorithm, with the calls that it serves.
    pub plans: Vec<String>,
    /// The names of the saved Plans that were compiled anew.
    pub compiled_anew: Vec<String>,
    /// For the sizes that were asked for, or else for the Plans that were compiled anew.
    pub predicted: Vec<ShippedTime>,
    /// All files, starting with those of a competition's template.
    #[serde(serialize_with = "as_texts")]
    pub files: Vec<PathBuf>,
    /// What the user should know, as the command prints it.
    pub warnings: Vec<String>,
    /// How many of the files went into a template.
    #[serde(skip)]
    pub(super) template_files: usize,
}

fn as_texts<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verdict, target, .. } = self;
        let mut lines = self.warnings.clone();
        lines.push(format!("{verdict}: {}, for target {target}", listed(&self.symbols)));
        lines.extend(self.plans.iter().map(|plan| format!("  {plan}")));
        lines.extend(not_proved(&self.unproved));
        if !self.compiled_anew.is_empty() {
            let names = listed(self.compiled_anew.iter().map(|name| format!("{name:?}")));
            let advice = "; --topology compiles for a cluster, and predicts";
            let advice = if self.predicted.is_empty() { advice } else { "" };
            lines.push(format!("  compiled anew: {names}{advice}"));
        }
        lines.extend(self.predicted.iter().map(
            |ShippedTime { name, target, topology, size, time_us }| {
                let (size, time) = (show_size(*size), fixed(*time_us, 1));
                format!("  predicted on {topology}: {size} in {time} us on {target}, by {name:?}")
            },
        ));
        // The command names a whole project's folder itself.
        lines.extend(
            self.files[..self.template_files].iter().map(|it| format!("wrote {}", it.display())),
        );
        f.write_str(&lines.join("\n"))
    }
}
