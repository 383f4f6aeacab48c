//! HCCL's calls as the library's `hccl` programs and the model of its kernels stand for them.

use hcclang_algorithms::{BuildRequest, build_algorithm};
use hcclang_baseline::{HcclCall, model};
use hcclang_calibration::{Observed, Sample};
use hcclang_compile::compile_for;
use hcclang_ir::{
    CallSizes, Collective, DataType, Engine, ExpansionMode, Interrupt, Operator, Plan, Target,
};
use hcclang_simulate::count_of_size;
use hcclang_topology::Topology;

/// A measured call of 16-bit elements.
pub struct MeasuredCall {
    pub topology: Topology,
    plan: Plan,
    sizes: CallSizes,
    pub us: f64,
}

impl MeasuredCall {
    /// On the AICPU.
    pub fn new(cluster: &str, collective: &str, bytes: u64, us: f64) -> Self {
        let (topology, interrupt) = (Topology::preset(cluster).unwrap(), Interrupt::default());
        let request = BuildRequest {
            bytes: Some(bytes),
            dtype: DataType::Bf16,
            ..BuildRequest::on(&topology)
        };
        let built = build_algorithm(&format!("{collective}/hccl"), &request, &interrupt).unwrap();
        let plan = compile_for(&built.program, Target::AICPU, Some(&topology), &interrupt).unwrap();
        let sizes =
            CallSizes::uniform(&plan.collective, count_of_size(&plan.collective, bytes, 2), 2);
        Self { topology, plan, sizes, us }
    }

    /// In HCCL's AIV mode, with so many bytes in a block.
    pub fn of_kernel(cluster: &str, collective: &str, bytes: u64, us: f64) -> Self {
        let topology = Topology::preset(cluster).unwrap();
        let collective = Collective::new(collective.parse().unwrap(), topology.ranks(), 0, false);
        let collective = &collective.unwrap();
        let sizes = CallSizes::uniform(collective, bytes / 2, 2);
        let (dtype, op, mode) = (DataType::Bf16, Operator::Sum, ExpansionMode::Aiv);
        let call = HcclCall { collective, sizes: &sizes, dtype, op, topology: &topology, mode };
        let found = model(&call, &Interrupt::default()).unwrap();
        assert_eq!(found.engine, Engine::Aiv, "{collective} of {bytes}");
        Self { topology, plan: found.plan, sizes, us }
    }

    /// As a sample on the fit's topology of this index.
    pub fn sample(&self, topology: usize) -> Sample<'_> {
        let observed = Observed::Call(&self.plan, &self.sizes);
        Sample { observed, topology, seconds: vec![self.us / 1e6] }
    }

    pub fn predicted_us(&self, topology: &Topology) -> f64 {
        self.sample(0).observed.time(topology, &Interrupt::default()).unwrap().0 * 1e6
    }
}
