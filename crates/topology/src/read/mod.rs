//! Tells a file's kind by its content, and reads it.

mod cluster;
mod fields;
mod group_form;
mod json;
mod layered;
mod scopes;
mod table1;
mod table2;
mod topo_file;
mod wiring;

use hcclang_ir::rank_list;

use crate::{Topology, TopologyError};
use fields::{Field, Log};
use json::Json;
use topo_file::TopoFile;

impl Topology {
    /// Reads a rank table (1.0, 1.2, 2.0 or the group form) or a cluster file.
    ///
    /// `name` stands for the file in messages. A 2.0 table needs the name and text of its topo file.
    pub fn read(
        name: &str,
        text: &str,
        topo_file: Option<(&str, &str)>,
    ) -> Result<Self, TopologyError> {
        let log = Log::default();
        let unit = topo_file.map(|(name, text)| TopoFile::read(name, text, &log));
        let mut table =
            table2::Table::new(name, &log, unit.as_ref().and_then(|unit| unit.as_ref().ok()));
        let text = json::clean(name, text)?;
        let root = json::parse(name, &text, &mut |index, entry| table.add(index, entry))?;
        let kind = Kind::of(&root).map_err(|cause| unreadable(name, cause))?;

        // What the topo file or a stray `rank_list` logged is no concern of the other kinds.
        let own_log = Log::default();
        let log = if kind == Kind::Table2 { &log } else { &own_log };
        let root = Field::root(name, &root, log);
        let mut draft = match kind {
            Kind::Table1 => table1::read(&root)?,
            Kind::GroupForm => group_form::read(&root)?,
            Kind::Cluster => cluster::read(&root)?,
            Kind::Table2 => match &unit {
                Some(Err(error)) => return Err(error.clone()),
                _ => table.finish(&root)?,
            },
        };
        draft.warnings.splice(0..0, log.warnings());
        if let Some((unused, _)) = topo_file.filter(|_| kind != Kind::Table2) {
            draft.warnings.push(format!(
                "{unused} is not used: only a version 2.0 rank table has a topo file"
            ));
        }
        for layer in &draft.layout.layers {
            if let Some(at) = layer.scattered {
                let (ranks, number) = (rank_list(&layer.instances[at]), layer.number);
                draft.warnings.push(format!(
                    "{name}: {ranks} share an instance of layer {number} but are not \
                     consecutive, which HCCL forbids"
                ));
            }
        }
        Ok(draft.finish())
    }
}

fn unreadable(file: &str, cause: impl Into<String>) -> TopologyError {
    TopologyError::Unreadable { file: file.to_owned(), cause: cause.into() }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Table1,
    Table2,
    GroupForm,
    Cluster,
}

impl Kind {
    /// The kind of file, or what it is instead.
    fn of(root: &Json) -> Result<Self, &'static str> {
        let has = |key| root.get(key).is_some();
        let format = root.get("format").and_then(Json::text).unwrap_or_default().to_lowercase();
        Ok(if format == cluster::FORMAT {
            Self::Cluster
        } else if format.starts_with("hcclang-") {
            return Err("this is an HCCLang Plan or Bundle, not a topology");
        } else if has("rank_list") {
            Self::Table2
        } else if has("prefill_device_list") || has("decode_device_list") {
            return Err(
                "this is vLLM-Ascend's table of prefill and decode devices, not an HCCL rank \
                 table: it gives no rank_id",
            );
        } else if has("server_group_list") {
            return Err(
                "this is a deployment's server_group_list, not an HCCL rank table; give the \
                 rank table of one of its groups",
            );
        } else if has("server_list") {
            Self::Table1
        } else if has("group_list") {
            Self::GroupForm
        } else if has("peer_list") || has("edge_list") {
            return Err(
                "this is a topo file, not a rank table; give it with --topo-file, beside its \
                 version 2.0 rank table",
            );
        } else if has("layers") {
            Self::Cluster
        } else if has("rank_count") {
            Self::Table2
        } else if has("server_count") || has("status") {
            Self::Table1
        } else {
            return Err(
                "this is neither a rank table, which has server_list, rank_list or group_list, \
                 nor a cluster file, which has \"format\": \"hcclang-cluster\"",
            );
        })
    }
}
