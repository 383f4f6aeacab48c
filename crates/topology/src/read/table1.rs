//! Rank tables 1.0 and 1.2, which list servers and their devices.

use std::borrow::Cow;
use std::net::IpAddr;

use rustc_hash::{FxHashMap, FxHashSet};

use super::fields::{Doubt, Field, RankIds, is_masked};
use super::json::Json;
use crate::draft::Draft;
use crate::servers::{self, Server};
use crate::{Chip, TopologyError, limits};

pub(super) const MOST: usize = limits::RANKS as usize;
pub(super) const DEVICE_IDS: std::ops::RangeInclusive<u32> = 0..=65_535;

pub(super) fn read(root: &Field) -> Result<Draft, TopologyError> {
    let version = root.version(&[1.0, 1.2], "\"1.0\" or \"1.2\" in a table with a server_list");
    status(&root.get("status"));
    let list = root.get("server_list");
    if let Some(count) = root.get("server_count").given().filter(|_| list.len() > 0) {
        count.counts(list.len(), "server_list");
    }
    let pod_list = root
        .get("super_pod_list")
        .given()
        .filter(|pods| pods.json != Some(&Json::List(Vec::new())));
    if let Some(pods) = pod_list.filter(|_| version == Some(1.0)) {
        pods.doubt(Doubt::Unused, "no pods in version 1.0, so they are ignored");
    }
    let pod_list = pod_list.filter(|_| version != Some(1.0));

    let entries = Vec::from_iter(list.objects(1..=MOST));
    let ranks: usize = entries.iter().map(|server| server.get("device").len()).sum();
    if ranks > MOST {
        list.fault(format_args!("at most {MOST} devices in all, not {ranks}"));
        root.log.check()?;
    }
    let ids = server_ids(&entries, pod_list.is_some());
    let pods = pod_list.map_or(Vec::new(), |pods| read_pods(&pods, &entries, &ids));

    let mut rank_ids = RankIds::new(ranks);
    let mut addresses =
        Addresses::new(if pods.is_empty() { entries.len() } else { pods.len() } > 1);
    let mut servers = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        if let Some(host) = entry.get("host_ip").given() {
            host.ip(&host.json.and_then(Json::text).unwrap_or_default());
        }
        let (mut server, mut taken) = (Server::new(), FxHashSet::default());
        for (index, device) in entry.get("device").objects(1..=MOST).enumerate() {
            let field = device.get("device_id");
            let id = field.number(DEVICE_IDS);
            if id.is_some_and(|id| !taken.insert(id)) {
                field.fault("an id that no other device of this server has");
            }
            let earlier = |at: usize, index| format!("{}.device[{index}]", entries[at].path());
            server.extend(id.zip(rank_ids.claim(&device.get("rank_id"), (at, index), earlier)));
            addresses.add(&device.get("device_ip"));
            if let Some(backup) = device.get("backup_device_ip").given() {
                backup.ip(&backup.json.and_then(Json::text).unwrap_or_default());
            }
            device.ports(&["device_port", "host_port", "backup_device_port"]);
        }
        servers.push(server);
    }
    for pod in &pods {
        super_device_ids(pod.iter().map(|&at| &entries[at]));
    }
    root.log.check()?;
    servers::wire(root.file, if version == Some(1.2) { Chip::A3 } else { Chip::A2 }, servers, &pods)
}

pub(super) fn status(field: &Field) {
    if !field.json.and_then(Json::text).is_some_and(|text| text.eq_ignore_ascii_case("completed")) {
        field.fault("\"completed\", which marks a table as ready to use");
    }
}

/// Each server's index by its id. Entries with one id are never merged.
fn server_ids(entries: &[Field], in_pods: bool) -> FxHashMap<String, usize> {
    let mut ids = FxHashMap::<String, usize>::default();
    for (at, entry) in entries.iter().enumerate() {
        let field = entry.get("server_id");
        let Some(id) = field.text(64) else { continue };
        match ids.get(&*id).map(|&first| entries[first].path()) {
            None => drop(ids.insert(id.into_owned(), at)),
            Some(first) if is_masked(&id) && !in_pods => field.doubt(
                Doubt::MaskedServer,
                format_args!("an id of its own, but {first} has the same masked id; they are kept as two servers"),
            ),
            Some(first) => field.fault(format_args!("an id of its own, but {first} has it too")),
        }
    }
    ids
}

/// Each pod's servers, by index.
fn read_pods(list: &Field, entries: &[Field], ids: &FxHashMap<String, usize>) -> Vec<Vec<usize>> {
    let (mut pods, mut names, mut placed) =
        (Vec::new(), FxHashSet::default(), vec![false; entries.len()]);
    for pod in list.objects(1..=MOST) {
        let name = pod.get("super_pod_id");
        if name.text(1_024).is_some_and(|name| !names.insert(name.into_owned())) {
            name.fault("an id that no other pod has");
        }
        let mut members = Vec::new();
        for server in pod.get("server_list").objects(1..=MOST) {
            let field = server.get("server_id");
            let Some(id) = field.text(64) else { continue };
            match ids.get(&*id) {
                None => field.fault("the id of a server in the top-level server_list"),
                Some(&at) if std::mem::replace(&mut placed[at], true) => {
                    field.fault("a server that no pod has listed yet")
                }
                Some(&at) => members.push(at),
            }
        }
        pods.push(members);
    }
    let mut homeless = Vec::from_iter(ids.values().filter(|&&at| !placed[at]));
    homeless.sort_unstable();
    for &at in homeless {
        entries[at].get("server_id").fault("a server that one pod of super_pod_list holds");
    }
    pods
}

fn super_device_ids<'a>(pod: impl Iterator<Item = &'a Field<'a>>) {
    let mut taken = FxHashSet::default();
    for server in pod {
        let list = server.get("device");
        for (index, json) in list.json.map_or(&[][..], Json::items).iter().enumerate() {
            let device = list.item(index, json);
            let field = device.get("super_device_id");
            if field.number(0..=u32::MAX).is_some_and(|id| !taken.insert(id)) {
                field.fault("an id that no other device of this pod has");
            }
        }
    }
}

/// The rules for `device_ip`: present where needed, unique, of one family, equally many.
pub(super) struct Addresses {
    required: bool,
    taken: FxHashSet<IpAddr>,
    /// The first device's family (whether IPv4) and number of addresses.
    first: Option<(bool, usize)>,
}

impl Addresses {
    pub fn new(required: bool) -> Self {
        Self { required, taken: FxHashSet::default(), first: None }
    }

    pub fn add(&mut self, field: &Field) {
        if field.given().is_none() {
            if self.required {
                field
                    .doubt(Doubt::BadAddress, "an IP address, which traffic between servers needs");
            }
            return;
        }
        let text = field.json.and_then(Json::text).unwrap_or(Cow::Borrowed(""));
        let count = text.split(',').count();
        for address in text.split(',').filter_map(|part| field.ip(part)) {
            let (v4, first_count) = *self.first.get_or_insert((address.is_ipv4(), count));
            if !self.taken.insert(address) {
                field.doubt(Doubt::RepeatedAddress, "an address that no other device has");
            } else if (address.is_ipv4(), count) != (v4, first_count) {
                let family = if v4 { "IPv4" } else { "IPv6" };
                field.doubt(
                    Doubt::MixedAddresses,
                    format_args!("{first_count} {family} address(es), as the first device has"),
                );
            }
        }
    }
}
