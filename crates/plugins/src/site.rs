//! The cluster that a job runs on, or stands in for.

use std::path::Path;

use hcclang_ir::{Cluster, Rank};
use hcclang_topology::Topology;

use crate::wire::Facts;

/// Where the ranks are.
#[derive(Debug, Clone)]
pub struct Site {
    /// What plugins are told.
    pub facts: Facts,
    /// The cluster, if the ranks are all of its own, in its order.
    pub whole: Option<Topology>,
    /// Nobody named the cluster, so a Bundle's entry for another will do if there is none for it.
    pub is_assumed: bool,
    /// Each rank's device in the emulated toolkit.
    pub(crate) devices: Vec<Rank>,
    /// What gives the toolkit this cluster, beyond the environment.
    pub(crate) variables: Vec<(String, String)>,
}

impl Site {
    /// One server whose ranks are a full mesh.
    pub fn one_server(ranks: u32) -> Self {
        let cluster = format!("950:{ranks}");
        let variables = preset(&cluster);
        let (topology, server_of) = ("MESH_1D".to_owned(), vec![0; ranks as usize]);
        let facts = Facts { topology, cluster, server_of, layers: Vec::new() };
        Self { facts, whole: None, is_assumed: true, devices: (0..ranks).collect(), variables }
    }

    /// A server for each host, given each rank's.
    pub fn of_hosts(hosts: &[u32]) -> Self {
        let ranks = hosts.len() as Rank;
        let several = hosts.iter().any(|&host| host != hosts[0]);
        let Some(Ok(topology)) = several.then(|| Topology::of_hosts(hosts)) else {
            return Self::one_server(ranks);
        };
        // The toolkit makes the preset, whose devices are numbered server by server.
        let mut devices = vec![0; hosts.len()];
        (0..)
            .zip(topology.servers().concat())
            .for_each(|(device, rank)| devices[rank as usize] = device);
        let site = Self::on(&topology, (0..ranks).collect(), preset(topology.name()));
        Self { devices, is_assumed: true, ..site }
    }

    /// These devices of a cluster, by rank. With `variables`, the emulated toolkit makes that cluster.
    pub fn on(topology: &Topology, devices: Vec<Rank>, variables: Vec<(String, String)>) -> Self {
        let sizes = |groups: &[Vec<Rank>]| {
            let members =
                |group: &Vec<Rank>| devices.iter().filter(|it| group.contains(it)).count();
            Vec::from_iter(groups.iter().map(members).filter(|&n| n > 0).map(|n| n as u32))
        };
        let is_used = |server: &&Vec<Rank>| devices.iter().any(|device| server.contains(device));
        let servers = Vec::from_iter(topology.servers().iter().filter(is_used));
        let server = |device| servers.iter().position(|ranks| ranks.contains(device)).unwrap_or(0);
        let facts = Facts {
            topology: match topology.mesh_axes() {
                Some(_) => "MESH_2D".to_owned(),
                None => topology.level0_shape().to_string(),
            },
            cluster: topology.name().to_owned(),
            server_of: devices.iter().map(|device| server(device) as u32).collect(),
            layers: topology.layers().iter().map(|layer| sizes(&layer.instances)).collect(),
        };
        let whole = devices.iter().copied().eq(0..topology.ranks()).then(|| topology.clone());
        Self { facts, whole, is_assumed: false, devices, variables }
    }
}

/// What gives the toolkit a preset, and nothing else that the environment says.
fn preset(name: &str) -> Vec<(String, String)> {
    let unset = ["HCCLANG_TOPO_FILE", "HCCLANG_FIGURES", "HCCLANG_DOWN", "HCCLANG_POD"];
    let all = unset.map(|unset| (unset, "")).into_iter().chain([("HCCLANG_TOPOLOGY", name)]);
    all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

impl Facts {
    /// What a Bundle knows it by. Where no cluster was given, any entry will do.
    pub fn for_bundles(&self) -> Option<Cluster> {
        let known = !self.layers.is_empty();
        known.then(|| Cluster { name: self.cluster.clone(), layers: self.layers.clone() })
    }

    /// Whether a name stands for the shape of its servers, its preset, that preset's family, or its
    /// file without folder and suffix.
    pub fn answers_to(&self, name: &str) -> bool {
        let family = self.cluster.split(':').next();
        let stem = Path::new(&self.cluster).file_stem().and_then(|stem| stem.to_str());
        let names = [Some(&*self.topology), Some(&*self.cluster), family, stem];
        names.into_iter().flatten().any(|own| own.eq_ignore_ascii_case(name))
    }
}
