//! A calibrated cluster file: another cluster, with figures that were fitted to measurements.

use std::path::Path;
use std::sync::Arc;

use hcclang_files::relative_to;
use hcclang_ir::CollectiveKind;
use serde::Serialize;

use crate::read::CLUSTER_FORMAT;
use crate::{Cluster, ClusterSource, Figure, FigureBasis, FigureKey, Layer, Topology};

/// The version of the cluster file that has `base`.
pub(crate) const VERSION: u32 = 2;

/// What a calibrated file has beside its figures.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CalibrationData {
    /// Between the logarithms of two figures, from -1 to 1. Pairs that are not listed have none.
    pub correlations: Vec<(FigureKey, FigureKey, f64)>,
    /// The measured times of the communication library's own calls.
    pub library_times: Vec<MeasuredCall>,
}

/// The measured time of one call.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct MeasuredCall {
    /// What it did.
    #[serde(serialize_with = "by_name")]
    pub collective: CollectiveKind,
    /// The name of the target that stands for its engine.
    pub target: String,
    /// Of a rank's larger buffer.
    pub bytes: u64,
    /// Microseconds.
    pub time_us: f64,
}

fn by_name<S: serde::Serializer>(kind: &CollectiveKind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(kind.name())
}

#[derive(Serialize)]
struct CalibratedFile<'a> {
    format: &'a str,
    version: u32,
    base: BaseCluster,
    #[serde(serialize_with = "values")]
    figures: Vec<&'a Figure>,
    #[serde(serialize_with = "spreads")]
    spreads: Vec<&'a Figure>,
    correlations: Vec<(&'a str, &'a str, f64)>,
    measured_on: String,
    library_times: &'a [MeasuredCall],
    checksum: &'a str,
}

#[derive(Serialize)]
struct BaseCluster {
    topology: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    topo_file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    chip: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pod: bool,
}

fn values<S: serde::Serializer>(figures: &[&Figure], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(figures.iter().map(|figure| (figure.name, figure.value)))
}

fn spreads<S: serde::Serializer>(figures: &[&Figure], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(figures.iter().map(|figure| (figure.name, figure.spread)))
}

impl Topology {
    /// The same cluster, with what a calibration found beside its figures.
    pub fn with_calibration(mut self, data: CalibrationData) -> Self {
        self.calibration = Some(Arc::new(data));
        self
    }

    /// The chip, and the sizes of each layer's instances: `a2: 8x8, 64`. Measured times hold only for
    /// a cluster with the same.
    pub(crate) fn outline(&self) -> String {
        let run = |sizes: &[u32]| match sizes {
            [size] => size.to_string(),
            _ => format!("{}x{}", sizes.len(), sizes[0]),
        };
        let layer = |it: &Layer| Vec::from_iter(it.sizes().chunk_by(u32::eq).map(run)).join("+");
        format!("{}: {}", self.chip(), Vec::from_iter(self.layers().iter().map(layer)).join(", "))
    }

    /// What the user has measured of the library's own calls on this cluster.
    pub fn library_times(&self) -> &[MeasuredCall] {
        self.calibration.as_ref().map_or(&[], |calibration| &calibration.library_times)
    }
}

impl Cluster {
    /// The text of a calibrated file for this cluster, to be saved in `folder`. `fitted` replaces some
    /// of its figures, and `unfixed` only their spreads. Links that are down or slow, late ranks, the
    /// routing and groups are not saved, and neither are times that were measured on groups.
    pub fn calibrated_file(
        &self,
        [fitted, unfixed]: [&[Figure]; 2],
        data: &CalibrationData,
        folder: &Path,
        checksum: &str,
    ) -> String {
        let (spec, relative) =
            (self.base_spec(), |file: &Path| relative_to(file, folder).display().to_string());
        let base = BaseCluster {
            topology: match &spec.source {
                ClusterSource::Preset(name) => name.clone(),
                ClusterSource::File(path) => relative(path),
            },
            topo_file: spec.topo_file.as_deref().map(relative),
            chip: spec.chip.clone(),
            pod: self.is_pod(),
        };
        let is_own = |figure: &&Figure| {
            (figure.is_stated || figure.basis == FigureBasis::Given)
                && figure.key != FigureKey::Alone
        };
        let figures = Vec::from_iter(self.figures().iter().filter_map(|own| {
            fitted.iter().find(|new| new.key == own.key).or(Some(own).filter(is_own))
        }));
        let spreads = figures.iter().copied().filter(|it| it.basis == FigureBasis::Fitted);
        let file = CalibratedFile {
            format: CLUSTER_FORMAT,
            version: VERSION,
            base,
            spreads: spreads.chain(unfixed.iter().filter(|it| !is_own(it))).collect(),
            figures,
            correlations: data
                .correlations
                .iter()
                .map(|&(a, b, by)| (a.name(), b.name(), by))
                .collect(),
            measured_on: self.whole().outline(),
            library_times: if self.members().is_empty() { &data.library_times } else { &[] },
            checksum,
        };
        serde_json::to_string_pretty(&file).expect("every key is a string") + "\n"
    }
}
