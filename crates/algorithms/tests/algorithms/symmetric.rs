//! A symmetric Program, unrolled, is proved and sends what the plain Program sends.

use std::collections::BTreeMap;

use hcclang_algorithms::{Blueprint, BuildRequest, catalog};
use hcclang_ir::{CollectiveKind, Interrupt, Program, Rank, SymmetricProgram, Target};
use num_integer::gcd;

use crate::{built, preset, prove};

fn symmetric(name: &str, request: &BuildRequest, operations: u64) -> Option<SymmetricProgram> {
    let blueprint = Blueprint::new(name, request).unwrap().symmetric_within(operations)?;
    let program = blueprint.program(&Interrupt::default()).unwrap();
    assert!(blueprint.least_operations() <= program.base.operations().len() as u64, "{name}");
    Some(program)
}

/// A step, a sender, a receiver and a layer.
type Hop = (u32, Rank, Rank, Option<u8>);

/// The fraction of a block that each step sends from each rank to each other, on each layer.
fn traffic(program: &Program) -> BTreeMap<Hop, (u64, u64)> {
    let (mut units, grain) = (BTreeMap::new(), program.grain());
    for it in program.operations().iter().filter(|it| it.src.rank != it.dst.rank) {
        let step = program.sources()[it.source.0 as usize].line;
        let range = it.src.units(grain);
        *units.entry((step, it.src.rank, it.dst.rank, it.control.layer)).or_insert(0) +=
            range.end - range.start;
    }
    let reduced = |sum| (sum / gcd(sum, grain), grain / gcd(sum, grain));
    units.into_iter().map(|(link, sum)| (link, reduced(sum))).collect()
}

/// Returns whether the algorithm has a symmetric form.
fn compare(name: &str, request: &BuildRequest, operations: u64) -> bool {
    let Some(program) = symmetric(name, request, operations) else { return false };
    let what = format!("{name}, {}, {:?}", program.base.collective(), program.symmetry);
    let unrolled =
        program.unroll(&Interrupt::default()).unwrap_or_else(|it| panic!("{what}: {it}"));
    assert_eq!(traffic(&unrolled), traffic(&built(name, request)), "{what}");
    assert!(prove(&unrolled, Target::GENERIC).report().same_bits, "{what}");
    true
}

#[test]
fn every_symmetric_algorithm_means_what_its_plain_form_means() {
    let mut compared = 0;
    for spec in ["950:4x4", "950:3x2", "950:5+3", "950:2x3x2", "a2:3x4", "a3:2x2x4"] {
        let topology = preset(spec);
        for (entry, in_place) in catalog().iter().flat_map(|it| [(it, false), (it, true)]) {
            if !entry.kind.is_varied() {
                let request = BuildRequest { in_place, ..BuildRequest::on(&topology) };
                for operations in [0, u64::MAX] {
                    compared += usize::from(compare(&entry.name, &request, operations));
                }
            }
        }
    }
    assert!(compared > 1200, "{compared}");
}

#[test]
fn the_flat_patterns_are_symmetric_for_any_number_of_ranks() {
    for ranks in (2..=13).chain([24, 40, 48]) {
        for kind in ["allreduce", "allgather", "reducescatter"] {
            for family in ["ring", "double-ring", "nhr", "nb", "mesh"] {
                let request = BuildRequest { in_place: ranks % 3 == 1, ..BuildRequest::new(ranks) };
                assert!(compare(&format!("{kind}/{family}"), &request, 0), "{family}, {ranks}");
            }
        }
    }
}

#[test]
fn what_hccl_picks_on_large_clusters_has_few_representatives() {
    use CollectiveKind::{All2All, AllGather, AllReduce, ReduceScatter};
    for spec in ["950:2048x8", "a2:2048x8", "a3:64x16x16", "a2:125x8", "a3:3x24x16"] {
        let topology = preset(spec);
        for kind in [AllReduce, AllGather, ReduceScatter, All2All] {
            let request = BuildRequest { bytes: Some(1 << 30), ..BuildRequest::on(&topology) };
            let blueprint = Blueprint::new(&format!("{kind}/hccl"), &request).unwrap();
            let operations = blueprint.symmetric().expect(spec).least_operations();
            assert!(
                operations <= 20 * u64::from(topology.ranks()),
                "{kind} on {spec}: {operations}"
            );
        }
    }
}

#[test]
fn what_depends_on_a_ranks_number_has_no_symmetric_form() {
    let names =
        ["allreduce/mesh-strict", "allreduce/mesh-oneshot", "broadcast/nhr", "allgatherv/ring"];
    for name in names {
        assert!(symmetric(name, &BuildRequest::new(8), 0).is_none(), "{name}");
    }
}
