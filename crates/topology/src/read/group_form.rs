//! The Atlas 910's rank table without a version: groups of instances.

use std::collections::BTreeMap;

use super::fields::{Doubt, Field, RankIds};
use super::json::Json;
use super::table1::{Addresses, DEVICE_IDS, MOST, status};
use crate::draft::Draft;
use crate::{Chip, TopologyError, servers};

pub(super) fn read(root: &Field) -> Result<Draft, TopologyError> {
    if let Some(field) = root.get("status").given() {
        status(&field);
    }
    let list = root.get("group_list");
    if let Some(count) = root.get("group_count").given() {
        count.counts(list.len(), "group_list");
    }
    let groups = Vec::from_iter(list.objects(1..=MOST));
    let lists = Vec::from_iter(groups.iter().map(|group| group.get("instance_list")));
    for (group, list) in groups.iter().zip(&lists) {
        if let Some(count) = group.get("instance_count").given() {
            count.counts(list.len(), "instance_list");
        }
    }
    let instances = Vec::from_iter(lists.iter().flat_map(|list| list.objects(1..=MOST)));
    let ranks: usize = instances.iter().map(|instance| instance.get("devices").len()).sum();
    if ranks > MOST {
        list.fault(format_args!("at most {MOST} devices in all, not {ranks}"));
        root.log.check()?;
    }
    let numbered = root.get("deploy_mode").json.is_some()
        && instances.iter().any(|instance| instance.get("rank_id").json.is_some());

    // For each server and device: its instance, and its rank if the file's ids count.
    let mut servers = BTreeMap::<String, BTreeMap<u32, (usize, Option<u32>)>>::new();
    let (mut rank_ids, mut addresses) = (RankIds::new(ranks), Addresses::new(false));
    for (at, instance) in instances.iter().enumerate() {
        let id = instance.get("server_id").text(64).map(String::from);
        let claim =
            || rank_ids.claim(&instance.get("rank_id"), (at, 0), |at, _| instances[at].path());
        let rank = numbered.then(claim).flatten();
        for device in instance.get("devices").objects(1..=if numbered { 1 } else { MOST }) {
            addresses.add(&device.get("device_ip"));
            let field = device.get("device_id");
            let Some((device, id)) = field.number(DEVICE_IDS).zip(id.clone()) else { continue };
            if let Some((first, _)) = servers.entry(id).or_default().insert(device, (at, rank)) {
                field.fault(format_args!(
                    "an id that no other device with this server_id has, but {} has it too; two \
                     servers need two server_ids",
                    instances[first].path()
                ));
            }
        }
    }
    root.log.check()?;

    let mut order = 0..;
    let servers = servers.into_values().map(|devices| {
        let devices =
            devices.into_iter().zip(&mut order).map(|((device, (at, rank)), position)| {
                let field = instances[at].get("rank_id");
                if !numbered
                    && field.json.and_then(Json::number).is_some_and(|id| id != f64::from(position))
                {
                    field.doubt(
                        Doubt::Unused,
                        format_args!(
                            "{position}: without deploy_mode, ranks go by server_id and device_id"
                        ),
                    );
                }
                (device, rank.unwrap_or(position))
            });
        devices.collect()
    });
    servers::wire(root.file, Chip::Ascend910, servers.collect(), &[])
}
