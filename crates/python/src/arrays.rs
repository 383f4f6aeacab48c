//! Borrows NumPy's arrays as the buffers of a call.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use hcclang_communicator::{CallBuffers, CallCounts, CollectiveCall};
use hcclang_ir::{CollectiveKind, DataType, Rank};
use numpy::{Element, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

type Array<'a, 'py> = Option<&'a Bound<'py, PyUntypedArray>>;

/// Hands `call` the arrays' own memory. It is not called unless they are of the operation's type, in C
/// order, aligned, and either apart or in place. Narrow floats come as unsigned integers.
pub fn with_buffers<R>(
    operation: &CollectiveCall,
    rank: Rank,
    data: Array,
    out: Array,
    call: impl FnOnce(CallBuffers) -> R,
) -> Option<R> {
    let mut call = Some(call);
    let mut result = None;
    let borrow = match operation.dtype {
        DataType::Int8 => borrow::<i8>,
        DataType::Int16 => borrow::<i16>,
        DataType::Int32 => borrow::<i32>,
        DataType::Int64 => borrow::<i64>,
        DataType::Uint8 => borrow::<u8>,
        DataType::Hif8 | DataType::Fp8E4m3 | DataType::Fp8E5m2 | DataType::Fp8E8m0 => borrow::<u8>,
        DataType::Uint16 | DataType::Fp16 | DataType::Bf16 => borrow::<u16>,
        DataType::Uint32 => borrow::<u32>,
        DataType::Uint64 => borrow::<u64>,
        DataType::Fp32 => borrow::<f32>,
        DataType::Fp64 => borrow::<f64>,
    };
    borrow(operation, rank, [data, out], &mut |buffers| {
        result = call.take().map(|call| call(buffers))
    })?;
    result
}

fn borrow<T: Element + Pod>(
    operation: &CollectiveCall,
    rank: Rank,
    arrays: [Array; 2],
    call: &mut dyn FnMut(CallBuffers),
) -> Option<()> {
    let [data, out] = arrays.map(|array| match array.filter(|array| !array.is_empty()) {
        Some(array) => {
            array.cast::<PyArrayDyn<T>>().ok().filter(|array| array.is_c_contiguous()).map(Some)
        }
        None => Some(None),
    });
    let (data, out) = (data?, out?);
    let span = |array: &Bound<PyArrayDyn<T>>| {
        array.data().addr()..array.data().addr() + array.len() * size_of::<T>()
    };
    if let Some((data, out)) = data.zip(out)
        && let (read, written) = (span(data), span(out))
        && read.start < written.end
        && written.start < read.end
    {
        let both = if is_inside(operation, rank, &read, &written)? { out } else { data };
        call(CallBuffers::InPlace(cast_slice_mut(both.try_readwrite().ok()?.as_slice_mut().ok()?)));
        return Some(());
    }
    let data = data.map(PyArrayMethods::try_readonly).transpose().ok()?;
    let mut out = out.map(PyArrayMethods::try_readwrite).transpose().ok()?;
    let input = data.as_ref().map_or(Ok(&[][..]), |data| data.as_slice()).ok()?;
    let output = out.as_mut().map_or(Ok(&mut [][..]), |out| out.as_slice_mut()).ok()?;
    call(CallBuffers::OutOfPlace { input: cast_slice(input), output: cast_slice_mut(output) });
    Some(())
}

/// For buffers that overlap as the collective's in-place form has it: whether the input lies in the output.
fn is_inside(
    operation: &CollectiveCall,
    rank: Rank,
    input: &Range<usize>,
    output: &Range<usize>,
) -> Option<bool> {
    use CollectiveKind::{
        All2All, AllGather, AllReduce, Broadcast, Gather, Reduce, ReduceScatter, Scatter,
    };
    let is_own_block = |small: &Range<usize>, large: &Range<usize>| {
        matches!(operation.sizes, CallCounts::Count(count) if count as usize * operation.dtype.bytes() == small.len())
            && small.start == large.start + rank as usize * small.len()
            && small.end <= large.end
    };
    match operation.kind {
        AllReduce | All2All | Broadcast | Reduce => (input == output).then_some(true),
        AllGather | Gather => is_own_block(input, output).then_some(true),
        ReduceScatter | Scatter => is_own_block(output, input).then_some(false),
        _ => None,
    }
}
