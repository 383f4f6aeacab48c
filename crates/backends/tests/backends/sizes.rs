//! The generated C++ cuts buffers where `Binding` does, in as many rounds.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use hcclang_check::{ProvedForm, check_symmetric};
use hcclang_ir::{
    Binding, BufferId, BundleEntry, CallSizes, ClusterShape, CollectiveKind as K, Counts,
    Interrupt, Place, Plan, Scope, Target,
};

use crate::symmetric_plans::Recipe;
use crate::{generate, library, proved, random_program, seeds};

/// In the order of `tracer.cc`.
const KINDS: [K; 7] =
    [K::AllReduce, K::AllGather, K::ReduceScatter, K::All2All, K::Scatter, K::Gather, K::Reduce];

/// Each Plan gets a cluster shape of its own, by which the tracer picks it.
fn plans() -> Vec<(ProvedForm, Scope)> {
    let named = [
        "allreduce/ring",
        "allreduce/nhr",
        "allgather/nhr",
        "reducescatter/mesh",
        "all2all/pairwise",
    ];
    let rooted = ["scatter/tree", "gather/mesh", "reduce/ring"];
    let mut groups = Vec::from_iter(named.map(|name| vec![library(name, 13, 0)]));
    groups.extend(rooted.map(|name| (0..9).map(|root| library(name, 9, root)).collect()));
    let random = seeds(40).map(random_program).filter(|program| {
        KINDS.contains(&program.collective().kind()) && !program.collective().in_place()
    });
    groups.extend(random.map(|program| vec![proved(&program, Target::AICPU)]));
    let mut groups =
        Vec::from_iter(groups.into_iter().map(|it| it.into_iter().map(Into::into).collect()));
    let recipes = seeds(100).map(|seed| Recipe::random(&mut Rng::with_seed(seed)));
    let is_legal =
        |it: &Recipe| it.target == Target::AICPU && it.counts == Counts::Any && !it.in_place;
    groups.extend(recipes.filter(is_legal).map(|recipe| {
        // An operator keeps room for a slot that no step uses, and a Binding does not.
        let mut plan = recipe.build(None);
        let used =
            Vec::from_iter(plan.base.transfers().flat_map(|it| it.1.places().map(|it| it.buffer)));
        for (index, slot) in plan.base.ranks.iter_mut().flat_map(|part| (0..).zip(&mut part.slots))
        {
            slot.shape.blocks *= u32::from(used.contains(&BufferId::slot(index)));
        }
        vec![check_symmetric(plan.into(), &Interrupt::default()).unwrap().into()]
    }));
    let scoped = |(id, group): (u32, Vec<ProvedForm>)| {
        let layers = vec![vec![group[0].plan().collective.ranks(), 0], vec![id, 1]];
        let cluster =
            Some(ClusterShape { name: id.to_string(), layers, ..ClusterShape::default() });
        let scope =
            Scope { cluster, round_bytes: (id % 3 == 0).then_some(1 << 16), ..Scope::default() };
        group.into_iter().map(move |plan| (plan, scope.clone()))
    };
    (1..).zip(groups).flat_map(scoped).collect()
}

/// Every transfer as the tracer prints it, sorted. Blocks side by side at both ends are one.
fn expected(plan: &Plan, call: &CallSizes) -> Vec<String> {
    let binding = Binding::new(plan, call).unwrap();
    let mut lines = Vec::new();
    for round in binding.rounds() {
        for (rank, transfer) in plan.transfers() {
            let (piece, dst, src) =
                (transfer.piece, transfer.dst, *transfer.sources.last().unwrap());
            let mut runs = Vec::<(u64, u64, u64)>::new();
            for nth in 0..piece.blocks {
                let (to, from) = (round.range(piece, dst, nth), round.range(piece, src, nth));
                let bytes = to.end - to.start;
                match runs.last_mut() {
                    Some(run)
                        if (run.0 + run.2, run.1 + run.2) == (to.start, from.start)
                            && run.2 + bytes <= 256 << 20 =>
                    {
                        run.2 += bytes
                    }
                    _ => runs.push((to.start, from.start, bytes)),
                }
            }
            let end = |place: Place, at| match place.buffer.side() {
                Some(side) => format!("{}:{side}+{at}", place.rank),
                None => format!("{}:scratch", place.rank),
            };
            let verb = if transfer.sources.len() > 1 { "reduce" } else { "copy" };
            let line = |&(to, from, bytes): &_| {
                format!("{rank} {verb} {bytes} {} {}", end(dst, to), end(src, from))
            };
            lines.extend(runs.iter().filter(|run| run.2 > 0).map(line));
        }
    }
    lines.sort();
    lines
}

#[test]
fn every_transfer_has_the_bytes_that_the_rule_gives() {
    let plans = plans();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("traced");
    let project = generate(&plans, false).unwrap();
    for file in project.files {
        let path = folder.join(file.path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, file.text).unwrap();
    }
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let toolkit = here.join("../../toolkit");
    fs::create_dir_all(folder.join("hccl")).unwrap();
    fs::copy(
        toolkit.join("include/hcomm/hcomm_primitives.h"),
        folder.join("hccl/hcomm_primitives.h"),
    )
    .unwrap();
    let mut compiler = Command::new("g++");
    compiler.current_dir(&folder).args([
        "-std=c++17",
        "-Wall",
        "-Werror",
        "-I.",
        "-Iinclude",
        "-o",
        "tracer",
    ]);
    compiler.arg(format!("-DKERNEL={}_kernel", project.tag));
    if seeds(1).end > 1 {
        compiler.args(["-fsanitize=undefined", "-fno-sanitize-recover=all"]);
    }
    for include in ["include", "include/hcomm", "pkg_inc"] {
        compiler.arg("-I").arg(toolkit.join(include));
    }
    let built = compiler
        .arg(here.join("tests/backends/tracer.cc"))
        .arg("-ldl")
        .output()
        .expect("g++ is installed");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));

    let mut rng = Rng::with_seed(1);
    let (mut requests, mut wanted, mut most_rounds) = (String::new(), Vec::new(), 0);
    for (proved, scope) in &plans {
        let (little, usual) = (rng.u64(100_000..300_000), 400 << 20);
        let large = if scope.round_bytes.is_some() { 500_003 } else { (100 << 20) + 1 };
        let calls =
            [(1, usual), (rng.u64(..2000), usual), (rng.u64(..100_000), little), (large, usual)];
        for (count, scratch) in calls {
            let unrolled = proved.symmetric().map(|it| it.unroll(&Interrupt::default()).unwrap());
            let plan = unrolled.unwrap_or_else(|| proved.plan().clone()).into();
            let mut plan = (*BundleEntry { plan, scope: scope.clone() }.limited_plan()).clone();
            plan.target.scratch_bytes = Some(scratch);
            let (collective, element) = (&plan.collective, 1 << rng.u32(..3));
            let kind = KINDS.iter().position(|&kind| kind == collective.kind()).unwrap();
            let (ranks, root) = (collective.ranks(), collective.root().unwrap_or(0));
            let id = &scope.cluster.as_ref().unwrap().name;
            let request = format!("{kind} {ranks} {id} {root} {count} {element} {scratch}");
            writeln!(requests, "{request}").unwrap();
            let call = CallSizes::uniform(collective, count, element);
            most_rounds = most_rounds.max(Binding::new(&plan, &call).unwrap().rounds().count());
            wanted.push((request, expected(&plan, &call)));
        }
    }
    assert!(most_rounds > 5);
    fs::write(folder.join("requests"), requests).unwrap();
    let requests = fs::File::open(folder.join("requests")).unwrap();
    let run = Command::new(folder.join("tracer")).stdin(requests).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    let traces = String::from_utf8(run.stdout).unwrap();
    assert_eq!(traces.matches("end\n").count(), wanted.len());
    for (trace, (request, wanted)) in traces.split("end\n").zip(wanted) {
        let mut lines = Vec::from_iter(trace.lines());
        lines.sort_unstable();
        let difference = lines.iter().zip(&wanted).find(|(line, wanted)| line != wanted);
        assert_eq!((difference, lines.len()), (None, wanted.len()), "{request}");
    }
}
