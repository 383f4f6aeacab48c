//! The environment variables that steer the toolkit.

use std::path::PathBuf;
use std::time::Duration;

pub use hcclang_ir::ccu::Cann;
use hcclang_topology::{Cluster, DEFAULT_PRESET, Topology, TopologyError};

use crate::event::LateRead;

/// What the environment asks of the toolkit. An empty variable counts as unset.
#[derive(Debug, Clone)]
pub struct Settings {
    /// `HCCLANG_RECORD`: an existing folder for the [logs](crate::DeviceLog). Unset, nothing is recorded.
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
    /// [`LateRead::VARIABLE`], which `emulate` sets for a run of its own.
    pub late_read: Option<LateRead>,
    /// [`Self::STRICT`]: a seed. The requests of asc-comm then land late, and in an order that it picks.
    pub strict: Option<u64>,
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
#[error("{0}")]
pub struct SettingsError(String);

fn blame<E: std::fmt::Display>(variable: &'static str) -> impl Fn(E) -> SettingsError {
    move |cause| SettingsError(format!("{variable}: {cause}"))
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

impl Settings {
    /// The variable that asks for strict mode.
    pub const STRICT: &str = "HCCLANG_STRICT";

    /// Reads the variables, and the files that they name.
    pub fn from_environment() -> Result<Self, SettingsError> {
        let seconds = variable("HCCLANG_TIMEOUT").map_or(Ok(120.0), |text| text.parse());
        let timeout = Duration::try_from_secs_f64(seconds.map_err(blame("HCCLANG_TIMEOUT"))?);
        let cann = variable("HCCLANG_CANN").map(|text| text.parse::<Cann>());
        Ok(Self {
            record: variable("HCCLANG_RECORD").map(PathBuf::from),
            data: !switch("HCCLANG_NO_DATA")?,
            topology: topology().map_err(|error| SettingsError(error.to_string()))?,
            timeout: timeout.map_err(blame("HCCLANG_TIMEOUT"))?,
            sharing: sharing()?,
            cann: cann.transpose().map_err(blame("HCCLANG_CANN"))?,
            exec_timeout: exec_timeout(),
            strict: variable(Self::STRICT)
                .map(|text| text.trim().parse())
                .transpose()
                .map_err(blame(Self::STRICT))?,
            late_read: variable(LateRead::VARIABLE)
                .map(|text| text.parse())
                .transpose()
                .map_err(blame(LateRead::VARIABLE))?,
        })
    }
}

fn topology() -> Result<Topology, TopologyError> {
    let named = Cluster::from_environment(DEFAULT_PRESET)?;
    named.map_or_else(|| Topology::preset(DEFAULT_PRESET), |cluster| Ok(Topology::clone(&cluster)))
}
