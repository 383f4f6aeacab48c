//! How much memory this process may still take before the kernel kills it.

use std::fs::read_to_string;
use std::path::Path;

/// Where a version of cgroups keeps its figures.
struct Version {
    /// What names it in `/proc/self/cgroup`.
    controller: &'static str,
    mount: &'static str,
    limit: &'static str,
    /// The key in `memory.stat` of the memory that the kernel cannot take back.
    anonymous: [&'static str; 2],
}

const VERSIONS: [Version; 2] = [
    Version {
        controller: "",
        mount: "/sys/fs/cgroup",
        limit: "memory.max",
        anonymous: ["anon", "shmem"],
    },
    Version {
        controller: "memory",
        mount: "/sys/fs/cgroup/memory",
        limit: "memory.limit_in_bytes",
        anonymous: ["total_rss", "total_shmem"],
    },
];

/// The bytes that are left and the bytes in all, of the machine or of the tightest cgroup.
pub fn bytes_left() -> Option<(u64, u64)> {
    let figures = read_to_string("/proc/meminfo").ok()?;
    let bytes = |key| Some(figure(&figures, key)? << 10);
    let swap = bytes("SwapFree:")?;
    let mut least = (bytes("MemAvailable:")?, bytes("MemTotal:")?);
    for line in read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let mut fields = line.splitn(3, ':').skip(1);
        let (controller, own) = (fields.next()?, fields.next()?);
        for version in VERSIONS.iter().filter(|version| version.controller == controller) {
            let groups = Path::new(own.trim_start_matches('/')).ancestors();
            least = groups.filter_map(|group| left_in(version, group)).fold(least, Ord::min);
        }
    }
    Some((least.0 + swap, least.1))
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
