//! Runs a Plan on fp32 copies of 16-bit floats, so that no partial result is rounded to 16 bits.

use hcclang_ir::{Accumulation, CallSizes, DataType, Interrupt, Operator, Plan};

use super::context::{RunContext, RunError};
use super::memory::allocate;
use super::reference::{self, Precision};
use super::{Inputs, Values, bind, first_inputs, run_values};

/// Like [`run_values`], with partial results in the type that `accumulation` gives.
///
/// If that is a wider type, the whole Plan runs on copies in it, and its outputs are then rounded.
/// Seeded sums are exact in that type, but not in the elements' own.
pub fn run_accumulating(
    plan: &Plan,
    call: &CallSizes,
    dtype: DataType,
    op: Operator,
    accumulation: Accumulation,
    inputs: Inputs,
    interrupt: &Interrupt,
) -> Result<Values, RunError> {
    let wide = accumulation.partial_type(dtype, op);
    if wide == dtype || !plan.collective.reduces() {
        return run_values(plan, call, dtype, op, inputs, interrupt);
    }
    let binding = bind(plan, call, dtype)?;
    let wide_call = CallSizes { element_bytes: wide.bytes() as u64, ..call.clone() };
    bind(plan, &wide_call, wide).map_err(|cause| {
        RunError::Refused(format!("accumulating in {wide} runs the Plan on {wide}, but {cause}"))
    })?;
    let run = RunContext::new(&binding, dtype, op, interrupt);
    let (inputs, precision) = first_inputs(run, inputs, accumulation)?;
    let convert = |arrays: &[Vec<u8>], from: DataType, to: DataType, kernel: Conversion| {
        let one = |array: &Vec<u8>| {
            let mut converted = allocate(array.len() / from.bytes() * to.bytes(), interrupt)?;
            kernel(dtype, &mut converted, array);
            Ok(converted)
        };
        arrays.iter().map(one).collect::<Result<Vec<_>, RunError>>()
    };

    let copies = Inputs::Given(convert(&inputs, dtype, wide, hcclang_kernels::widen)?);
    let Values { outputs, rounds, mut fault, .. } =
        run_values(plan, &wide_call, wide, op, copies, interrupt)?;
    let outputs = convert(&outputs, wide, dtype, hcclang_kernels::narrow)?;
    if fault.is_none() && precision == Precision::Exact {
        fault = reference::check_outputs(run, &inputs, &outputs, precision)?;
    }
    Ok(Values { inputs, outputs, rounds, fault })
}

type Conversion = fn(DataType, &mut [u8], &[u8]);
