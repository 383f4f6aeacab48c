//! The environment variables that steer the toolkit.

use std::path::PathBuf;
use std::time::Duration;

pub use hcclang_ir::ccu::Cann;
use hcclang_topology::{Chip, ReadOptions, Topology};

/// What the environment asks of the toolkit. An empty variable counts as unset.
#[derive(Debug, Clone)]
pub struct Settings {
    /// `HCCLANG_RECORD`: an existing folder for the [logs](crate::Log). Unset, nothing is recorded.
    pub record: Option<PathBuf>,
    /// False if `HCCLANG_NO_DATA` is 1. Every call is then checked and logged as usual, but no
    /// transfer, built-in collective, or host copy or fill of user memory or scratch touches a
    /// byte, so that allocations stay sparse. Contexts keep their data. A wait need not block.
    pub data: bool,
    /// `HCCLANG_TOPOLOGY`: a preset, a rank table or a cluster file; by default `950:8`. Device n
    /// is its rank n, and `aclrtGetDeviceCount` gives its ranks. It is changed by
    /// `HCCLANG_TOPO_FILE`, `HCCLANG_CHIP`,
    /// `HCCLANG_FIGURES` (`NAME=VALUE,...`), `HCCLANG_DOWN` (`0-1,3@1`) and
    /// `HCCLANG_POD` (1), as by the command's options of those names.
    pub topology: Topology,
    /// `HCCLANG_TIMEOUT`: the seconds after which any wait gives up, whatever the program asked
    /// for, "forever" too; by default 120.
    pub timeout: Duration,
    /// `HCCLANG_SHARING`: `hccl-first` or `exclusive`. Unset, the program's own calls decide.
    pub sharing: Option<Sharing>,
    /// `HCCLANG_CANN`: `9.1` or `9.2`. Unset, what either accepts is accepted.
    pub cann: Option<Cann>,
    /// `HCCL_EXEC_TIMEOUT` in whole seconds, of which 0 means never, if it is set to a number.
    pub exec_timeout: Option<u32>,
}

/// Who else uses a communicator's channels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// HCCL has used each communicator before the program gets it.
    HcclFirst,
    /// HCCL never comes before an operator, as in the contest.
    Exclusive,
}

/// A variable that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{variable}: {cause}")]
pub struct SettingsError {
    variable: &'static str,
    cause: String,
}

fn blame<E: ToString>(variable: &'static str) -> impl Fn(E) -> SettingsError {
    move |cause| SettingsError { variable, cause: cause.to_string() }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn switch(name: &'static str) -> Result<bool, SettingsError> {
    match variable(name).as_deref() {
        None | Some("0") => Ok(false),
        Some("1") => Ok(true),
        Some(other) => Err(blame(name)(format!("{other:?} is neither 0 nor 1"))),
    }
}

fn sharing() -> Result<Option<Sharing>, SettingsError> {
    match variable("HCCLANG_SHARING").as_deref() {
        None => Ok(None),
        Some("hccl-first") => Ok(Some(Sharing::HcclFirst)),
        Some("exclusive") => Ok(Some(Sharing::Exclusive)),
        Some(other) => {
            Err(blame("HCCLANG_SHARING")(format!("{other:?} is neither hccl-first nor exclusive")))
        }
    }
}

fn exec_timeout() -> Option<u32> {
    let seconds: f64 = variable("HCCL_EXEC_TIMEOUT")?.parse().ok()?;
    (0.0..=u32::MAX.into()).contains(&seconds).then_some(seconds as u32)
}

fn list(name: &str) -> Vec<String> {
    variable(name).iter().flat_map(|items| items.split(',')).map(str::to_owned).collect()
}

impl Settings {
    /// Reads the variables, and the files that they name.
    pub fn from_environment() -> Result<Self, SettingsError> {
        let seconds = variable("HCCLANG_TIMEOUT").map_or(Ok(120.0), |text| text.parse());
        let timeout = Duration::try_from_secs_f64(seconds.map_err(blame("HCCLANG_TIMEOUT"))?);
        let cann = variable("HCCLANG_CANN").map(|text| text.parse::<Cann>());
        Ok(Self {
            record: variable("HCCLANG_RECORD").map(PathBuf::from),
            data: !switch("HCCLANG_NO_DATA")?,
            topology: topology()?,
            timeout: timeout.map_err(blame("HCCLANG_TIMEOUT"))?,
            sharing: sharing()?,
            cann: cann.transpose().map_err(blame("HCCLANG_CANN"))?,
            exec_timeout: exec_timeout(),
        })
    }
}

fn topology() -> Result<Topology, SettingsError> {
    let read = |name, path: &str| {
        std::fs::read_to_string(path).map_err(|error| blame(name)(format!("{path}: {error}")))
    };
    let source = variable("HCCLANG_TOPOLOGY").unwrap_or_else(|| "950:8".to_owned());
    let chip = variable("HCCLANG_CHIP").map(|name| name.parse::<Chip>());
    let chip = chip.transpose().map_err(blame("HCCLANG_CHIP"))?;
    let loaded = if source.contains('/') || std::fs::exists(&source).unwrap_or(false) {
        let table = read("HCCLANG_TOPOLOGY", &source)?;
        let named = || Some(Topology::topo_file_of(source.as_ref(), &table)?.display().to_string());
        let unit = variable("HCCLANG_TOPO_FILE").or_else(named);
        let text = unit.as_deref().map(|path| read("HCCLANG_TOPO_FILE", path)).transpose()?;
        let topo_file = unit.as_deref().zip(text.as_deref());
        Topology::read_with(&source, &table, ReadOptions { topo_file, chip })
    } else {
        let require =
            |preset: Topology| preset.require_chip(chip.unwrap_or(preset.chip())).map(|()| preset);
        Topology::preset(&source).and_then(require)
    };
    let mut topology = loaded.map_err(blame("HCCLANG_TOPOLOGY"))?;
    for figure in list("HCCLANG_FIGURES") {
        let (name, value) = figure.split_once('=').unwrap_or((&figure, ""));
        topology = topology.with_figure(name, value).map_err(blame("HCCLANG_FIGURES"))?;
    }
    for link in list("HCCLANG_DOWN") {
        topology = topology.down(&link).map_err(blame("HCCLANG_DOWN"))?;
    }
    Ok(if switch("HCCLANG_POD")? { topology.with_pod() } else { topology })
}
