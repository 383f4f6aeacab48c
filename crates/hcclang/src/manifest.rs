//! The calls that a generated project was made for, which `emulate` makes.
//!
//! They are in `hcclang.json`. A competition's template takes no further file, so there they are
//! comments in a header.

use std::path::Path;

use hcclang_files::{FileError, read_text, relative_to};
use hcclang_formats::{MAX_FILE_BYTES, ManifestEntry, read_manifest, read_manifest_comments};
use hcclang_ir::{Collective, CollectiveKind, with_down};
use hcclang_topology::{Cluster, ClusterSource, ClusterSpec};

use crate::error::{Result, usage};
use crate::text::counted;

pub const FILE: &str = "hcclang.json";
pub const HEADER: &str = "include/custom.h";

/// The entry for a collective on a cluster. Files are named from the project's folder.
pub fn entry_for(
    collective: &Collective,
    spec: Option<&ClusterSpec>,
    project: &Path,
) -> ManifestEntry {
    let relative = |file: &Path| relative_to(file, project).display().to_string();
    let mut entry = ManifestEntry {
        collective: collective.name().to_owned(),
        ranks: collective.ranks(),
        root: collective.root(),
        ..ManifestEntry::default()
    };
    if let Some(spec) = spec.cloned() {
        let ClusterSpec {
            source,
            topo_file,
            chip,
            down,
            figures,
            pod,
            slow,
            late,
            routing,
            members,
            layout,
            group,
        } = spec;
        entry.topology = Some(match source {
            ClusterSource::Preset(name) => name,
            ClusterSource::File(path) => relative(&path),
        });
        entry.topo_file = topo_file.as_deref().map(relative);
        (entry.chip, entry.down, entry.figures, entry.pod) = (chip, down, figures, pod);
        (entry.slow, entry.late, entry.routing) = (slow, late, routing);
        (entry.members, entry.layout, entry.group) = (members, layout, group);
    }
    entry
}

/// A call that a generated project was made for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProjectCall {
    /// `Custom` for a collective of the user's own.
    pub kind: CollectiveKind,
    /// As the project lists it.
    pub entry: ManifestEntry,
}

impl ProjectCall {
    /// What a project's header lists, as that is then the newer, or else its `hcclang.json`.
    pub fn all_of(project: &Path) -> Result<Vec<Self>> {
        let (header, file) = (project.join(HEADER), project.join(FILE));
        let mut entries = Vec::new();
        if header.is_file() {
            // A header that a person wrote may be in any encoding.
            let bytes = std::fs::read(&header).map_err(FileError::reading(&header))?;
            let (name, text) = (header.to_string_lossy(), String::from_utf8_lossy(&bytes));
            entries = read_manifest_comments(&name, &text).map_err(usage)?;
        }
        if entries.is_empty() && file.is_file() {
            let text = read_text(&file, MAX_FILE_BYTES)?;
            entries = read_manifest(&file.to_string_lossy(), &text).map_err(usage)?;
        }
        let call = |entry: ManifestEntry| Self {
            kind: entry.collective.parse().unwrap_or(CollectiveKind::Custom),
            entry,
        };
        Ok(entries.into_iter().map(call).collect())
    }

    /// Its cluster, in words.
    pub fn place(&self) -> String {
        let any = || format!("any {} ranks", self.entry.ranks);
        with_down(self.entry.topology.clone().unwrap_or_else(any), &self.entry.down)
    }

    /// Loads the cluster that it names, if any.
    pub fn cluster(&self, project: &Path) -> Result<Option<Cluster>> {
        let ManifestEntry {
            ranks,
            topology,
            topo_file,
            chip,
            down,
            figures,
            pod,
            slow,
            late,
            routing,
            members,
            layout,
            group,
            ..
        } = self.entry.clone();
        let Some(name) = topology else { return Ok(None) };
        let file = project.join(&name);
        let source = if file.is_file() { ClusterSource::File(file) } else { name.as_str().into() };
        let topo_file = topo_file.map(|file| project.join(file));
        let refuse = |cause: String| {
            let (project, place) = (project.display(), self.place());
            usage(format!("{project}, made for {place}: {cause}; give --topology"))
        };
        let cluster = ClusterSpec {
            source,
            topo_file,
            chip,
            down,
            figures,
            pod,
            slow,
            late,
            routing,
            members,
            layout,
            group,
        }
        .load();
        let cluster = cluster.map_err(|error| refuse(error.to_string()))?;
        if cluster.ranks() != ranks {
            let own = counted(cluster.ranks(), "rank");
            return Err(refuse(format!("that cluster has {own}, and the operator {ranks}")));
        }
        Ok(Some(cluster))
    }
}
