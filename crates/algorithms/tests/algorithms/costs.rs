//! Steps and bytes, against the published descriptions and cost formulas.

use std::collections::{BTreeMap, BTreeSet};

use hcclang_algorithms::{BuildRequest, catalog};
use hcclang_ir::{CollectiveKind, OpKind, Operation, Program, Rank, Side, Target};

use crate::{built, preset, prove};

/// The transfers between ranks, step by step.
pub fn steps(program: &Program) -> Vec<Vec<Operation>> {
    let mut steps: BTreeMap<u32, Vec<Operation>> = BTreeMap::new();
    for op in program.operations().iter().filter(|op| op.src.rank != op.dst.rank) {
        steps.entry(program.sources()[op.source.0 as usize].line).or_default().push(op);
    }
    steps.into_values().collect()
}

pub fn blocks(program: &Program, op: &Operation) -> f64 {
    let units = op.src.units(program.grain());
    (units.end - units.start) as f64 / program.grain() as f64
}

/// The coefficients of the alpha-beta model: the number of steps, and the sum over the steps of the
/// largest message, as a fraction of the larger buffer.
fn cost(name: &str, request: &BuildRequest) -> (usize, f64) {
    let program = built(name, request);
    let whole = Side::ALL.iter().map(|&side| program.collective().blocks(request.root, side)).max();
    let steps = steps(&program);
    let largest = steps.iter().map(|step| {
        let mut messages = BTreeMap::new();
        for op in step {
            *messages.entry((op.src.rank, op.dst.rank, op.control.layer)).or_default() +=
                blocks(&program, op);
        }
        messages.into_values().fold(0.0, f64::max)
    });
    (steps.len(), largest.sum::<f64>() / f64::from(whole.unwrap()))
}

fn assert_cost(name: &str, request: &BuildRequest, steps: u32, bytes: f64) {
    let found = cost(name, request);
    assert!(
        found.0 == steps as usize && (found.1 - bytes).abs() < 1e-9,
        "{name} on {} ranks: {found:?}, not ({steps}, {bytes})",
        request.ranks
    );
}

/// For each step of the in-place algorithm: the receivers and blocks of a rank's sends.
fn sends(name: &str, ranks: u32, rank: Rank) -> Vec<Vec<(Rank, u64)>> {
    let program = built(name, &BuildRequest { in_place: true, ..BuildRequest::new(ranks) });
    let grain = program.grain();
    let own = |step: Vec<Operation>| {
        let own = step.into_iter().filter(|op| op.src.rank == rank);
        own.map(|op| (op.dst.rank, op.src.units(grain).start / grain)).collect()
    };
    steps(&program).into_iter().map(own).collect()
}

#[test]
fn flat_families_cost_what_their_formulas_say() {
    for ranks in 2..=33_u32 {
        let request = &BuildRequest { root: ranks / 2, ..BuildRequest::new(ranks) };
        let (p, k) = (f64::from(ranks), ranks.next_power_of_two().ilog2());
        let f = (p - 1.0) / p;
        for (family, steps, bytes) in
            [("mesh", 1, 1.0 / p), ("ring", ranks - 1, f), ("nhr", k, f), ("nb", k, f)]
        {
            for collective in ["reducescatter", "allgather", "scatter", "gather"] {
                assert_cost(&format!("{collective}/{family}"), request, steps, bytes);
            }
            assert_cost(&format!("allreduce/{family}"), request, 2 * steps, 2.0 * bytes);
        }
        let l = ranks.ilog2();
        let h = 1.0 - 0.5_f64.powi(l as i32);
        if ranks.is_power_of_two() {
            assert_cost("allreduce/rhd", request, 2 * l, 2.0 * f);
        } else {
            assert_cost("allreduce/rhd", request, 2 * l + 2, 2.0 * h + 2.0);
        }
        for collective in ["broadcast", "reduce"] {
            assert_cost(&format!("{collective}/ring"), request, ranks - 1, p - 1.0);
            assert_cost(&format!("{collective}/star"), request, 1, 1.0);
            assert_cost(&format!("{collective}/tree"), request, k, k.into());
            assert_cost(&format!("{collective}/mesh"), request, 2, 2.0 / p);
        }
        let folds = if ranks.is_power_of_two() { 0 } else { 2 };
        assert_cost("allreduce/doubling", request, l + folds, (l + folds).into());
        assert_cost("allreduce/star", request, 2, 2.0);
        if ranks > 2 {
            assert_cost("allgather/double-ring", request, ranks - 1, f / 2.0);
            assert_cost("allreduce/double-ring", request, 2 * (ranks - 1), f);
        }
        assert_cost("broadcast/rhd", request, k, k.into());
        assert_cost("scatter/tree", request, k, f);
        assert_cost("allreduce/mesh-oneshot", request, 1, 1.0);
        assert_cost("reducescatter/mesh-chunk", request, ranks - 1, 1.0 / p);
        assert_cost("all2all/pairwise", request, ranks - 1, f);
        assert_cost("all2all/mesh", request, 1, 1.0 / p);
    }
}

#[test]
fn five_ranks_send_the_documented_slices() {
    assert_eq!(
        sends("reducescatter/nhr", 5, 0),
        [vec![(4, 2), (4, 4)], vec![(3, 3)], vec![(1, 1)]]
    );
    assert_eq!(sends("allgather/nhr", 5, 0), [vec![(4, 0)], vec![(2, 0)], vec![(1, 0), (1, 3)]]);
    assert_eq!(sends("reducescatter/nb", 5, 0), [vec![(1, 1), (1, 3)], vec![(2, 2)], vec![(4, 4)]]);
    assert_eq!(sends("allgather/nb", 5, 0), [vec![(1, 0)], vec![(2, 0), (2, 4)], vec![(4, 0)]]);
    assert_eq!(sends("reducescatter/ring", 5, 0), [[(1, 4)], [(1, 3)], [(1, 2)], [(1, 1)]]);
    assert_eq!(sends("allgather/ring", 5, 0), [[(1, 0)], [(1, 4)], [(1, 3)], [(1, 2)]]);
    assert_eq!(sends("all2all/pairwise", 5, 3), [[(4, 4)], [(0, 0)], [(1, 1)], [(2, 2)]]);
}

#[test]
fn nhr_s_all_reduce_sends_one_range_in_each_step() {
    let program = built("allreduce/nhr", &BuildRequest::new(16));
    for step in steps(&program) {
        let sent = step.iter().filter(|op| op.src.rank == 5).map(|op| op.src.units(16));
        assert!(Vec::from_iter(sent).windows(2).all(|pair| pair[0].end == pair[1].start));
    }
}

#[test]
fn mesh_chunk_rotates_its_pieces() {
    let program =
        built("reducescatter/mesh-chunk", &BuildRequest { in_place: true, ..BuildRequest::new(5) });
    for (t, step) in (0..).zip(steps(&program)) {
        assert_eq!(step.len(), 5 * 4);
        for op in step {
            let piece = op.src.units(4).start as u32 % 4;
            assert_eq!(op.dst.rank, (op.src.rank + 5 - 1 - (t + piece) % 4) % 5);
        }
    }
}

#[test]
fn ahc_pairs_the_owners_of_each_interval() {
    let cluster = preset("950:2+3");
    let program =
        built("allreduce/ahc", &BuildRequest { in_place: true, ..BuildRequest::on(&cluster) });
    let crossing = program.operations().iter().filter(|op| (op.src.rank < 2) != (op.dst.rank < 2));
    let pairs = BTreeSet::from_iter(crossing.flat_map(|op| {
        let (a, b) = (op.src.rank.min(op.dst.rank), op.src.rank.max(op.dst.rank));
        op.src.units(12).map(move |twelfth| (twelfth / 2, a, b))
    }));
    let expected = [(0, 0, 2), (1, 0, 2), (2, 0, 3), (3, 1, 3), (4, 1, 4), (5, 1, 4)];
    assert_eq!(Vec::from_iter(pairs), expected);
    assert_eq!(steps(&program).len(), 2 * (2 + 1));
}

#[test]
fn hierarchies_send_only_a_server_s_share_between_servers() {
    let cluster = preset("950:4x8");
    let request = BuildRequest::on(&cluster);
    assert_cost("allreduce/sequence", &request, 2 * (1 + 2), 2.0 * (1.0 / 8.0 + 3.0 / 32.0));
    assert_cost("allreduce/sequence-ring", &request, 2 * (1 + 3), 2.0 * (1.0 / 8.0 + 3.0 / 32.0));
    // Three ring steps and four mesh steps, each of one slice.
    assert_cost("allgather/pipeline", &request, 3 + 4, 7.0 / 32.0);
    // Three steps of a server's eight blocks, and four mesh steps of one block.
    assert_cost("all2all/pipeline", &request, 3 + 4, (3.0 * 8.0 + 4.0) / 32.0);
    assert_cost("allgather/sequence-mesh", &request, 2, 1.0 / 32.0 + 1.0 / 8.0);
    assert_cost("allgather/sequence-double-ring", &request, 2 + 7, 3.0 / 32.0 + 7.0 / 16.0);
}

#[test]
fn nhr_clos_leaves_the_mesh_unused() {
    let cluster = preset("950:2x2x4");
    for op in steps(&built("allreduce/nhr-clos", &BuildRequest::on(&cluster))).concat() {
        let route = cluster.route(op.src.rank, op.dst.rank, op.control.layer).unwrap();
        assert_eq!(route.layer, if op.src.rank / 8 == op.dst.rank / 8 { 1 } else { 2 });
    }
}

#[test]
fn omnipipe_loads_both_fabrics_by_their_bandwidths() {
    for (spec, servers, size) in [("950:2x8", 2, 8), ("950:4x4", 4, 4), ("950:8x8", 8, 8)] {
        let cluster = preset(spec);
        let program = built("allgather/omnipipe", &BuildRequest::on(&cluster));
        let received = |is_inside: bool| {
            let sent = steps(&program).concat().into_iter();
            let sent = sent.filter(|op| op.dst.rank == 0 && (op.src.rank < size) == is_inside);
            sent.map(|op| blocks(&program, &op)).sum::<f64>()
        };
        assert_eq!(received(true) + received(false), f64::from(servers * size - 1), "{spec}");
        let on_mesh = received(true) / (49.0 * f64::from(size - 1));
        let on_clos = received(false) / (0.91 * 196.0);
        assert!((on_mesh / on_clos - 1.0).abs() < 0.05, "{spec}: {on_mesh} and {on_clos}");
    }
}

#[test]
fn a_grouped_mesh_serves_eight_peers_of_the_pod_and_one_outside() {
    let program = built("all2all/mesh-grouped", &BuildRequest::on(&preset("a3:2x2x8")));
    let mut lanes: BTreeMap<_, Vec<Rank>> = BTreeMap::new();
    for op in steps(&program).concat().into_iter().filter(|op| op.src.rank == 1) {
        lanes.entry(op.control.lane.unwrap()).or_default().push(op.dst.rank);
    }
    assert_eq!(lanes.len(), 8 + 1);
    assert_eq!(lanes[&0], [2, 10]);
    assert_eq!(lanes[&8], Vec::from_iter((17..32).chain([16])));
}

#[test]
fn each_die_sums_its_own_arrivals() {
    let program = built("reducescatter/mesh-2die", &BuildRequest::on(&preset("950:2x4")));
    let on_rank_0 = program.operations().iter().filter(|op| op.dst.rank == 0);
    let mut terms: Vec<(_, BTreeSet<Rank>)> = Vec::new();
    let mut sums = Vec::new();
    for op in on_rank_0 {
        let value = |chunk| terms.iter().rfind(|it| it.0 == chunk).map(|it| it.1.clone());
        let mut sum = value(op.src).unwrap_or(BTreeSet::from([op.src.rank]));
        sum.extend(value(op.dst).into_iter().flatten());
        sums.push(Vec::from_iter(sum.iter().copied()));
        terms.push((op.dst, sum));
    }
    assert!(sums.contains(&vec![0, 1, 2, 3]) && sums.contains(&vec![4, 5, 6, 7]), "{sums:?}");
}

#[test]
fn families_on_both_fabrics_split_the_data_as_documented() {
    let on_clos = |name, spec| {
        let program = built(name, &BuildRequest::on(&preset(spec)));
        let sent = steps(&program).concat();
        let clos = sent.iter().filter(|op| op.control.layer == Some(1));
        clos.map(|op| blocks(&program, op)).sum::<f64>()
            / sent.iter().map(|op| blocks(&program, op)).sum::<f64>()
    };
    assert!((on_clos("allreduce/concurrent", "950:2x2") - 10.0 / 21.0).abs() < 1e-9);
    assert!((on_clos("allgather/mesh-concur", "950:2x2") - 0.5).abs() < 1e-9);
    // Of the 11 copies of a block, 2 cross the Clos for one half and 8 for the other.
    assert!((on_clos("allgather/parallel", "950:8+4") - 5.0 / 11.0).abs() < 1e-9);
}

#[test]
fn no_rank_makes_needless_local_copies() {
    let cluster = preset("950:2x3");
    for entry in catalog() {
        let program = built(&entry.name, &BuildRequest::on(&cluster));
        let whole = matches!(entry.kind, CollectiveKind::Broadcast)
            || (matches!(entry.kind, CollectiveKind::Reduce | CollectiveKind::AllReduce)
                && entry.family == "star")
            || entry.family == "mesh-oneshot";
        // A pipelined All2All receives its own block from the other server among those it relays.
        let own_blocks =
            if entry.name.starts_with("all2all") && entry.family == "pipeline" { 2.0 } else { 1.0 };
        let size =
            Side::ALL.iter().map(|&side| program.collective().blocks(0, side)).max().unwrap();
        let copies = program.operations().iter();
        let copies =
            copies.filter(|op| op.kind == OpKind::Copy && op.src.rank == 0 && op.dst.rank == 0);
        let copied = copies.map(|op| blocks(&program, &op)).sum::<f64>() / f64::from(size);
        assert!(
            copied < if whole { 1.0 } else { own_blocks / 6.0 } + 1e-9,
            "{}: {copied}",
            entry.name
        );
    }
}

#[test]
fn a_plan_s_sources_are_the_name_and_the_step() {
    let proved = prove(&built("AllGather/Ring", &BuildRequest::new(3)), Target::GENERIC);
    let text = format!("{:?}", proved.plan());
    for line in 1..=3 {
        assert!(text.contains(&format!("file: \"allgather/ring\", line: {line},")), "{text}");
    }
}
