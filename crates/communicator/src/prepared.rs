//! A call that is ready to run, and the copies between the user's buffers and the Plan's.

use std::sync::Arc;

use hcclang_ir::{CallSizes, Collective, DataType, Side};
use hcclang_kernels::{narrow, widen};
use hcclang_runtime::executor::{BoundCall, ExecError, Executor, Input, Schedule, Window};
use hcclang_runtime::{Error, Rank};

use crate::call::{CallBuffers, CallCounts, CollectiveCall};
use crate::error::usage;
use crate::layout::RankLayout;
use crate::purpose::CallPurpose;

#[derive(Debug)]
pub struct PreparedCall {
    bound: BoundCall,
    /// The type of the user's elements. The Plan may move a wider one.
    dtype: DataType,
    /// The layout of the user's buffers, and the one that the Plan expects.
    user: RankLayout,
    plan: RankLayout,
    /// Whether the buffers must be just as large as their blocks.
    exact: bool,
    /// Whether the Plan needs windows that some rank may lack. All ranks know this alike.
    may_stage: bool,
}

/// Holds copies of the data when a Plan cannot run in the user's own buffers.
#[derive(Default)]
pub struct StagingMemory {
    plain: Vec<u8>,
    window: Option<Window>,
}

impl PreparedCall {
    /// `call` has the elements that the Plan moves. `for_windows` says that the Plan was picked
    /// because this rank's buffers are windows, so that the call goes ahead only if all ranks' are.
    pub fn new(
        operation: &CollectiveCall,
        collective: &Collective,
        call: CallSizes,
        (schedule, for_windows): (Arc<Schedule>, bool),
        rank: Rank,
    ) -> Result<Self, Error> {
        let planned = &schedule.plan().collective;
        let &CollectiveCall { dtype, op, .. } = operation;
        let given = CallSizes { element_bytes: dtype.bytes() as u64, ..call.clone() };
        let (user, plan) =
            (RankLayout::new(collective, &given, rank)?, RankLayout::new(planned, &call, rank)?);
        let borrows_input =
            schedule.writes_input() && (!planned.in_place() || planned.root().is_some());
        let may_stage = schedule.needs_windows() && (!for_windows || borrows_input);
        let bound = BoundCall::new(schedule.clone(), call, operation.running_type(), op).map_err(
            |error| usage(format_args!("algorithm {:?}: {error}", schedule.plan().name)),
        )?;
        Ok(Self {
            bound,
            dtype,
            user,
            plan,
            exact: matches!(operation.sizes, CallCounts::Count(_)),
            may_stage,
        })
    }

    pub fn name(&self) -> &str {
        &self.bound.schedule().plan().name
    }

    #[inline]
    pub fn run(
        &self,
        executor: &mut Executor,
        staging: &mut StagingMemory,
        purpose: CallPurpose,
        buffers: CallBuffers,
    ) -> Result<(), ExecError> {
        let (input, output) = self.split_buffers(buffers)?;
        let (schedule, read) = (self.bound.schedule(), input.bytes());
        if self.may_stage {
            self.grow_window(executor, staging)?;
        }
        if self.bound.dtype() != self.dtype {
            return self.run_widened(executor, staging, input, output);
        }
        let writes_read_only_input =
            schedule.writes_input() && matches!(input, Input::ReadOnly([_, ..]));
        let lacks_windows =
            schedule.needs_windows() && !(executor.is_window(read) && executor.is_window(output));
        if self.user.shared == self.plan.shared && !writes_read_only_input && !lacks_windows {
            return executor.run(&self.bound, purpose.signature(), input, output);
        }
        self.run_staged(executor, staging, purpose, input, output)
    }

    /// The user's memory as the buffers that are named after the input and the output.
    #[inline]
    fn split_buffers<'a>(
        &self,
        buffers: CallBuffers<'a>,
    ) -> Result<(Input<'a>, &'a mut [u8]), Error> {
        let [has_input, has_output] = self.user.blocks.each_ref().map(|blocks| !blocks.is_empty());
        let (input, output): (_, &mut [u8]) = match buffers {
            CallBuffers::OutOfPlace { input, output } => (
                Input::ReadOnly(if has_input { input } else { &[] }),
                if has_output { output } else { &mut [] },
            ),
            CallBuffers::InPlace(both) if self.user.shared == Some(1) || !has_input => {
                (Input::ReadOnly(&[]), both)
            }
            CallBuffers::InPlace(both) => (Input::Writable(both), &mut []),
        };
        let given = [(Side::Input, input.bytes().len()), (Side::Output, output.len())];
        for ((side, has), needs) in given.into_iter().zip(self.user.bytes) {
            if has < needs || (has > needs && self.exact) {
                let size = self.dtype.bytes();
                let (has, needs, least) =
                    (has / size, needs / size, if self.exact { "" } else { "at least " });
                return Err(usage(format_args!(
                    "the {side} has {has} elements, but the call needs {least}{needs}"
                )));
            }
        }
        Ok((input, output))
    }

    /// The window takes memory only on ranks that use it.
    fn grow_window(
        &self,
        executor: &mut Executor,
        staging: &mut StagingMemory,
    ) -> Result<(), ExecError> {
        let bytes = 2 * self.plan.largest.next_power_of_two().max(64);
        if staging.window.as_ref().is_none_or(|window| window.len() < bytes) {
            staging.window = Some(
                executor
                    .window(CallPurpose::Staging.signature() ^ self.bound.signature(), bytes)?,
            );
        }
        Ok(())
    }

    /// Runs the Plan on a copy of the input, and on the user's own output wherever that will do.
    #[cold]
    fn run_staged<'a>(
        &self,
        executor: &mut Executor,
        staging: &mut StagingMemory,
        purpose: CallPurpose,
        input: Input<'a>,
        output: &'a mut [u8],
    ) -> Result<(), ExecError> {
        let Self { bound, user, plan, .. } = self;
        let (separate_input, output) = self.separate(input, output);
        let mut run = |buffers: [&mut [u8]; 2]| {
            let [input, output] = buffers;
            executor.run(bound, purpose.signature(), Input::Writable(input), output)
        };
        let needs_windows = bound.schedule().needs_windows();
        if let (Some(input), Some(home), false) = (&separate_input, plan.shared, needs_windows)
            && plan.bytes[home] <= output.len()
            && plan.blocks[1] == user.blocks[1]
        {
            user.copy(Side::Input, input.bytes(), plan, output);
            return run(if home == 0 { [output, &mut []] } else { [&mut [], output] });
        }

        let [front, back] = self.staged_buffers(staging)?;
        let input = separate_input.as_ref().map_or(&*output, Input::bytes);
        user.copy(Side::Input, input, plan, if plan.shared == Some(1) { back } else { front });
        if let (Some(shift), None, false) = (user.output_shift(plan), plan.shared, needs_windows) {
            return run([front, &mut output[shift..]]);
        }
        run([front, back])?;
        plan.copy(Side::Output, if plan.shared == Some(0) { front } else { back }, user, output);
        Ok(())
    }

    /// Runs the Plan on fp32 copies of both sides, and rounds its output into the user's.
    fn run_widened<'a>(
        &self,
        executor: &mut Executor,
        staging: &mut StagingMemory,
        input: Input<'a>,
        output: &'a mut [u8],
    ) -> Result<(), ExecError> {
        let &Self { ref bound, ref user, ref plan, dtype, .. } = self;
        let (separate_input, output) = self.separate(input, output);
        let [front, back] = self.staged_buffers(staging)?;
        let input = separate_input.as_ref().map_or(&*output, Input::bytes);
        let copy = if plan.shared == Some(1) { &mut *back } else { &mut *front };
        user.convert(Side::Input, input, plan, copy, |to, from| widen(dtype, to, from));
        executor.run(
            bound,
            CallPurpose::Widened(dtype).signature(),
            Input::Writable(front),
            back,
        )?;
        let result = if plan.shared == Some(0) { front } else { back };
        plan.convert(Side::Output, result, user, output, |to, from| narrow(dtype, to, from));
        Ok(())
    }

    /// The input, unless it shares the user's one buffer; and the buffer that has the output.
    fn separate<'a>(
        &self,
        input: Input<'a>,
        output: &'a mut [u8],
    ) -> (Option<Input<'a>>, &'a mut [u8]) {
        match input {
            Input::Writable(both) if self.user.shared.is_some() => (None, both),
            _ if self.user.shared.is_some() => (None, output),
            input => (Some(input), output),
        }
    }

    /// The Plan's two buffers, in staging memory.
    fn staged_buffers<'a>(
        &self,
        staging: &'a mut StagingMemory,
    ) -> Result<[&'a mut [u8]; 2], Error> {
        let [input, output] = self.plan.bytes;
        let first = input.next_multiple_of(64);
        let memory: &mut [u8] = match &mut staging.window {
            Some(window) if self.bound.schedule().needs_windows() => window,
            _ => grown(&mut staging.plain, first + output)?,
        };
        let (front, back) = memory.split_at_mut(first);
        Ok([&mut front[..input], &mut back[..output]])
    }
}

fn grown(memory: &mut Vec<u8>, bytes: usize) -> Result<&mut [u8], Error> {
    let more = bytes.saturating_sub(memory.len());
    memory
        .try_reserve(more)
        .map_err(|_| usage(format_args!("no memory for a copy of {bytes} bytes")))?;
    memory.resize(memory.len() + more, 0);
    Ok(memory)
}
