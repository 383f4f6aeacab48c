//! Compiling one rank of each orbit gives a Plan that is about as fast as compiling every rank.

use hcclang_algorithms::BuildRequest;
use hcclang_compile::compile_for;
use hcclang_ir::{CallSizes, Interrupt, Side, SymmetricProgram, Target};
use hcclang_simulate::time_of;
use hcclang_topology::Topology;

use crate::symmetric::{compiled, library_program, unrolled};

fn assert_as_fast(program: &SymmetricProgram, target: Target, cluster: &Topology) {
    let (interrupt, collective) = (&Interrupt::default(), program.base.collective());
    let plain = program.unroll(interrupt).unwrap();
    let plain = compile_for(&plain, target, Some(cluster), interrupt).unwrap();
    let plan = unrolled(&compiled(program, target, Some(cluster)));
    let blocks = collective.blocks(0, Side::Input).max(collective.blocks(0, Side::Output));
    for bytes in [1 << 20, 1 << 28] {
        let call = CallSizes::uniform(collective, bytes / 4 / u64::from(blocks), 4);
        let [time, expected] =
            [&plan, &plain].map(|it| time_of(it, &call, cluster, interrupt).unwrap().0);
        let (name, cluster) = (&plan.name, cluster.name());
        let what = format!("{name} for {target} on {cluster}, {bytes} bytes");
        assert!(time < 1.03 * expected, "{what}: {time}, not {expected}");
    }
}

#[test]
fn the_librarys_algorithms_take_no_longer_than_when_unrolled() {
    for cluster in ["950:2x8", "a2:3x8"].map(|spec| Topology::preset(spec).unwrap()) {
        let request = BuildRequest { bytes: Some(1 << 30), ..BuildRequest::on(&cluster) };
        for kind in ["allreduce", "allgather", "reducescatter"] {
            for family in ["ring", "double-ring", "nhr", "sequence", "hccl"] {
                let program = library_program(&format!("{kind}/{family}"), &request);
                assert_as_fast(&program, Target::GENERIC, &cluster);
                assert_as_fast(&program, Target::AICPU, &cluster);
            }
        }
    }
}
