//! The links that a group's transfers can use.

use std::collections::BTreeSet;

use hcclang_ir::Rank;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::router::{Router, UNREACHED};
use crate::{LinkId, Topology};

/// Finds the footprints of a cluster's groups.
pub(super) struct Footprints<'a> {
    whole: &'a Topology,
    /// For each link that stands for a pool: the pool's other links.
    followers: FxHashMap<LinkId, Vec<LinkId>>,
    /// The trunks between each set of nodes so far. Many groups attach to the same switches.
    trunks: FxHashMap<BTreeSet<u32>, Vec<LinkId>>,
}

impl<'a> Footprints<'a> {
    pub fn new(whole: &'a Topology) -> Self {
        let mut followers = FxHashMap::<_, Vec<_>>::default();
        for link in (0..whole.links().len() as LinkId).filter(|&link| whole.pool(link) != link) {
            followers.entry(whole.pool(link)).or_default().push(link);
        }
        Self { whole, followers, trunks: FxHashMap::default() }
    }

    /// The members' links to each other and to switches, and the trunks on the shortest paths
    /// between them, ascending. No route between two members leaves these.
    pub fn of(&mut self, members: &[Rank]) -> Vec<LinkId> {
        let router = self.whole.router();
        let is_member = FxHashSet::from_iter(members.iter().copied());
        let (mut links, mut ends) = (Vec::new(), BTreeSet::new());
        for &rank in members {
            let direct = router.direct.row(rank).iter().filter(|it| is_member.contains(&it.0));
            let attachments = router.up.row(rank).iter().chain(router.down.row(rank));
            links.extend(direct.chain(attachments.clone()).map(|it| it.1));
            ends.extend(attachments.map(|it| it.0));
        }
        if self.whole.ranks_forward() {
            ends = members.iter().copied().collect();
        }
        links.extend(&*self.trunks.entry(ends).or_insert_with_key(|ends| trunks(router, ends)));
        let followers = links.iter().filter_map(|link| self.followers.get(link)).flatten();
        links.extend(Vec::from_iter(followers.copied()));
        links.sort_unstable();
        links.dedup();
        links
    }
}

/// The trunks on the shortest paths between any two of these nodes, which forward.
fn trunks(router: &Router, ends: &BTreeSet<u32>) -> Vec<LinkId> {
    let mut found = FxHashSet::default();
    for &last in ends {
        let firsts = ends.iter().filter(|&&first| router.hops(first, last) != UNREACHED);
        let mut open = Vec::from_iter(firsts.copied());
        let mut seen = FxHashSet::from_iter(open.iter().copied());
        while let Some(node) = open.pop() {
            let hops = router.hops(node, last);
            for &(next, link) in router.trunks_out.row(node) {
                if router.hops(next, last) < hops {
                    found.insert(link);
                    open.extend(seen.insert(next).then_some(next));
                }
            }
        }
    }
    found.into_iter().collect()
}
