//! Compiling one rank of each orbit gives a Plan that is as fast as compiling every rank.

use hcclang_algorithms::{Blueprint, BuildRequest};
use hcclang_compile::compile_for;
use hcclang_ir::{CallSizes, Interrupt, Side, Target};
use hcclang_simulate::time_of;
use hcclang_topology::Topology;

use crate::symmetric::{compiled, unrolled};

#[test]
fn the_librarys_algorithms_take_no_longer_than_when_unrolled() {
    let interrupt = &Interrupt::default();
    let mut slower = Vec::new();
    let specs = std::env::var("SPECS").unwrap_or("950:4x8 a2:3x8 a3:2x2x4".into());
    for spec in specs.split(' ') {
        let cluster = Topology::preset(spec).unwrap();
        let families = std::env::var("FAMILIES").unwrap_or("ring nhr hccl".into());
        for kind in ["allreduce", "allgather", "reducescatter", "all2all"] {
            for (family, target) in
                families.split(' ').flat_map(|it| [(it, Target::GENERIC), (it, Target::AICPU)])
            {
                let name = format!("{kind}/{family}");
                let request = BuildRequest { bytes: Some(1 << 30), ..BuildRequest::on(&cluster) };
                let Some(blueprint) =
                    Blueprint::new(&name, &request).ok().and_then(|it| it.symmetric())
                else {
                    continue;
                };
                let program = blueprint.program(interrupt).unwrap();
                let plain = program.unroll(interrupt).unwrap();
                let plain = compile_for(&plain, target, Some(&cluster), interrupt).unwrap();
                let plan = compiled(&program, target, Some(&cluster));
                let order = plan.symmetry.order();
                let plan = unrolled(&plan);
                let blocks = Side::ALL.iter().map(|&side| plan.collective.blocks(0, side)).max();
                let mut ratios = Vec::new();
                for bytes in [1 << 20, 1 << 28] {
                    let count = bytes / 4 / u64::from(blocks.unwrap());
                    let call = CallSizes::uniform(&plan.collective, count, 4);
                    let [time, expected] = [&plan, &plain]
                        .map(|it| time_of(it, &call, &cluster, interrupt).unwrap().0);
                    ratios.push(time / expected);
                    if time > 1.01 * expected {
                        slower.push(format!(
                            "{name} for {target} on {spec}, {bytes} bytes: {time}, not {expected}"
                        ));
                    }
                }
                println!(
                    "{spec} {name} {target} order {order} {ratios:.3?} steps {} {} transfers {} {}",
                    plan.steps().count(),
                    plain.steps().count(),
                    plan.transfers().count(),
                    plain.transfers().count()
                );
            }
        }
    }
    assert!(slower.is_empty());
}
