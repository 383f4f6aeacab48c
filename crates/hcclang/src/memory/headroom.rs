//! How much memory this process may still take before the kernel refuses it, or kills it.

use std::fs::read_to_string;
use std::path::Path;

use procfs_core::process::{LimitValue, Limits, Status};
use procfs_core::{FromRead, Meminfo, ProcessCGroups};

/// Where a version of cgroups keeps its figures.
struct Version {
    /// The controllers that name it in `/proc/self/cgroup`.
    controllers: &'static [&'static str],
    mount: &'static str,
    limit: &'static str,
    /// The key in `memory.stat` of the memory that the kernel cannot take back.
    anonymous: [&'static str; 2],
}

const VERSIONS: [Version; 2] = [
    Version {
        controllers: &[],
        mount: "/sys/fs/cgroup",
        limit: "memory.max",
        anonymous: ["anon", "shmem"],
    },
    Version {
        controllers: &["memory"],
        mount: "/sys/fs/cgroup/memory",
        limit: "memory.limit_in_bytes",
        anonymous: ["total_rss", "total_shmem"],
    },
];

/// The bytes that are left and the bytes in all, of the machine or of the tightest cgroup.
pub fn bytes_left() -> Option<(u64, u64)> {
    let memory = Meminfo::from_file("/proc/meminfo").ok()?;
    let mut least = (memory.mem_available?, memory.mem_total);
    for own in ProcessCGroups::from_file("/proc/self/cgroup").into_iter().flatten() {
        for version in VERSIONS.iter().filter(|version| own.controllers == version.controllers) {
            let groups = Path::new(own.pathname.trim_start_matches('/')).ancestors();
            least = groups.filter_map(|group| left_in(version, group)).fold(least, Ord::min);
        }
    }
    Some((least.0 + memory.swap_free, least.1))
}

/// The bytes that `ulimit -v` and `ulimit -d` leave, if either is set.
pub fn address_space_left() -> Option<u64> {
    let limits = Limits::from_file("/proc/self/limits").ok()?;
    let status = Status::from_file("/proc/self/status").ok()?;
    let pairs = [(limits.max_address_space, status.vmsize), (limits.max_data_size, status.vmdata)];
    let left = pairs.into_iter().filter_map(|(limit, used_kib)| match limit.soft_limit {
        LimitValue::Value(most) => Some(most.saturating_sub(used_kib? << 10)),
        LimitValue::Unlimited => None,
    });
    left.min()
}

fn left_in(version: &Version, group: &Path) -> Option<(u64, u64)> {
    let read = |name| read_to_string(Path::new(version.mount).join(group).join(name)).ok();
    let limit: u64 = read(version.limit)?.trim().parse().ok()?;
    let figures = read("memory.stat")?;
    let used = version.anonymous.iter().filter_map(|key| figure(&figures, key)).sum();
    Some((limit.saturating_sub(used), limit))
}

/// The number that follows a key at the start of a line.
fn figure(text: &str, key: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == key).then(|| words.next()?.parse().ok())?)
}
