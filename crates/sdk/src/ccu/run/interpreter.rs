//! What each instruction does.

use std::sync::Arc;

use hcclang_recording::event::{
    BuiltIn, CcuResource, KernelFault, QueueId, QueuedTask, SyncObject,
};
use hcclang_recording::{LogEvent, bit_names, each_bit};

use super::ccu_state::CcuState;
use super::launch_state::{BlockedOn, LaunchState};
use super::port::ChannelPort;
use super::resolved::RegisterValue;
use super::trap::{Trap, TrapResult};
use crate::ccu::kernel::{
    Addend, CcuInstruction, CcuKernel, CcuOp, CcuRegister, ChannelIndex, EventBits,
};
use crate::comm::{Channel, NotifyMessage};
use crate::device::{Device, WarningKind};
use crate::error::{ApiError, ErrorCode};
use crate::event_log::CallStack;

/// Interprets one launch of a kernel.
pub struct Interpreter<'a> {
    pub device: &'a Device,
    pub chip: &'a mut CcuState,
    pub kernel: &'a CcuKernel,
    pub state: &'a mut LaunchState,
}

/// The `nth` of consecutive registers.
fn nth(first: CcuRegister, nth: u32) -> CcuRegister {
    match first {
        CcuRegister::Variable(first) => CcuRegister::Variable(first + nth),
        CcuRegister::Address(first) => CcuRegister::Address(first + nth),
        CcuRegister::Slot(channel, first) => CcuRegister::Slot(channel, first + nth),
    }
}

impl<'a> Interpreter<'a> {
    /// Returns the index of the next instruction, unless this one must wait.
    pub fn execute(&mut self, at: &'a CcuInstruction) -> TrapResult<Option<usize>> {
        let (queue, next) = (self.state.queue, self.state.next + 1);
        let mut is_done = true;
        match at.op {
            CcuOp::Set { to, sum } => self.set(to, sum, at)?,
            CcuOp::Load { first, count, address } => self.load(first, count, address, at)?,
            CcuOp::Store { first, count, address } => self.store(first, count, address, at)?,
            CcuOp::Record { die, bits } => {
                self.set_bits(die, bits);
                self.log_bits(queue, at, QueuedTask::Record, bits.mask, event_bit(die, bits));
            }
            CcuOp::Wait(bits) => {
                let has_arrived = self.state.blocked_on.take().is_some();
                is_done = self.wait(queue, bits, has_arrived, at);
            }
            CcuOp::Notify { channel, notify, mask, slot } => {
                let value = |(slot, register)| Ok((slot, self.known(register, "the value", at)?));
                let slot = slot.map(value).transpose()?;
                is_done = self.notify(channel, NotifyMessage { notify, mask, slot }, at);
            }
            CcuOp::NotifyWait { channel, notify, mask } => {
                let has_arrived = self.state.blocked_on.take().is_some();
                is_done = self.wait_for_peer(queue, channel, (notify, mask), has_arrived, at);
            }
            CcuOp::Transfer { .. } | CcuOp::Fold { .. } => {
                let moved = self.resolve(at)?;
                self.start(queue, &moved)?;
            }
            CcuOp::Jump(to) => return Ok(Some(to)),
            CcuOp::Branch { register, constant, equal, to } => {
                let holds = (self.known(register, "the condition", at)? == constant) == equal;
                return Ok(Some(if holds { to } else { next }));
            }
            CcuOp::Call(to) => {
                self.state.after_call = next;
                return Ok(Some(to));
            }
            CcuOp::Return => return Ok(Some(self.state.after_call)),
            CcuOp::Group { parallel, offsets, ref loops } => {
                self.start_group(parallel, offsets, loops, at)?;
                return Ok(Some(if self.state.cursors.is_empty() { next } else { next - 1 }));
            }
        }
        Ok(is_done.then_some(next))
    }

    pub fn set(
        &mut self,
        to: CcuRegister,
        [left, right]: [Addend; 2],
        at: &CcuInstruction,
    ) -> TrapResult {
        let word = match (self.value(left, at)?, self.value(right, at)?) {
            (RegisterValue::Known(left), RegisterValue::Known(right)) => {
                RegisterValue::Known(left.wrapping_add(right))
            }
            (RegisterValue::Unknown(Some(origin)), _)
            | (_, RegisterValue::Unknown(Some(origin))) => RegisterValue::Unknown(Some(origin)),
            _ => RegisterValue::Unknown(Some(Arc::new(at.stack.clone()))),
        };
        self.write(to, word, at);
        Ok(())
    }

    pub fn channel(&self, index: ChannelIndex) -> &'a Channel {
        &self.kernel.channels[index as usize]
    }

    fn port(&mut self, index: ChannelIndex) -> &mut ChannelPort {
        let id = self.channel(index).id;
        self.chip.ports.entry(id).or_default()
    }

    fn value(&mut self, value: Addend, at: &CcuInstruction) -> TrapResult<RegisterValue> {
        if let Addend::Register(register) = value {
            self.touch(register, false, at);
        }
        let die = self.chip.die(self.kernel.die);
        Ok(match value {
            Addend::Constant(constant) => RegisterValue::Known(constant),
            Addend::Argument(index) => RegisterValue::Known(self.state.arguments[index as usize]),
            Addend::Register(CcuRegister::Variable(index)) => die.variables[index as usize].clone(),
            Addend::Register(CcuRegister::Address(index)) => die.addresses[index as usize].clone(),
            Addend::Register(CcuRegister::Slot(channel, slot)) => {
                let Some(word) = self.port(channel).slots[slot as usize].clone() else {
                    let peer = self.channel(channel).peer.rank;
                    let what = format!(
                        "reads slot {slot} of its channel to rank {peer}, but has not waited for the notify that goes with a value"
                    );
                    return Err(Trap::new(KernelFault::EarlySlot, &at.stack, what));
                };
                word
            }
        })
    }

    /// A value that must be known. `role` names it in the error.
    fn needed(&mut self, value: Addend, role: &str, at: &CcuInstruction) -> TrapResult<u64> {
        match self.value(value, at)? {
            RegisterValue::Known(value) => Ok(value),
            RegisterValue::Unknown(None) => {
                let what = format!("takes {role} from a register that nothing has written");
                Err(Trap::new(KernelFault::Unwritten, &at.stack, what))
            }
            RegisterValue::Unknown(Some(origin)) => Err(Trap::new(
                KernelFault::Unwritten,
                &origin,
                "reads a register that nothing has written",
            )
            .and(&at.stack, format!("the result is used as {role}"))),
        }
    }

    pub fn known(
        &mut self,
        register: CcuRegister,
        role: &str,
        at: &CcuInstruction,
    ) -> TrapResult<u64> {
        self.needed(Addend::Register(register), role, at)
    }

    fn write(&mut self, register: CcuRegister, word: RegisterValue, at: &CcuInstruction) {
        let die = self.chip.die(self.kernel.die);
        match register {
            CcuRegister::Variable(index) => die.variables[index as usize] = word,
            CcuRegister::Address(index) => die.addresses[index as usize] = word,
            CcuRegister::Slot(channel, slot) => {
                self.port(channel).slots[slot as usize] = Some(word)
            }
        }
        self.touch(register, true, at);
    }

    /// Records an access to a register, if a peer or another kernel can access it too.
    fn touch(&mut self, register: CcuRegister, writes: bool, at: &CcuInstruction) {
        let resource = match register {
            CcuRegister::Slot(channel, index) => {
                CcuResource::Slot { channel: self.channel(channel).id, index, far: false }
            }
            CcuRegister::Variable(first) if !self.kernel.variables.contains(&first) => {
                CcuResource::Variables { die: self.kernel.die, first, count: 1 }
            }
            _ => return,
        };
        if self.state.logged_accesses.insert((resource, writes)) {
            self.log(self.state.queue, &at.stack, QueuedTask::Touch { resource, writes });
        }
    }

    /// Checks the memory of a `Load` or a `Store`, records the access, and returns its address.
    fn words(&mut self, address: Addend, count: u32, at: &CcuInstruction) -> TrapResult<*mut u64> {
        let (address, bytes) = (self.needed(address, "the address", at)?, u64::from(count) * 8);
        let span = self.local("the memory", address, bytes, at)?;
        let (mut reads, mut writes) = (vec![(address, bytes)], Vec::new());
        let mut call = "Load";
        if matches!(at.op, CcuOp::Store { .. }) {
            (reads, writes, call) = (writes, reads, "Store");
        }
        let access = BuiltIn { call: call.to_owned(), comm: None, reads, writes, is_zero: false };
        self.log(self.state.queue, &at.stack, QueuedTask::BuiltIn(Box::new(access)));
        Ok(span.readable().cast())
    }

    fn load(
        &mut self,
        first: CcuRegister,
        count: u32,
        address: Addend,
        at: &CcuInstruction,
    ) -> TrapResult {
        let words = self.words(address, count, at)?;
        for index in 0..count {
            // SAFETY: the words lie in an allocation, which `words` has mapped.
            let word = unsafe { words.add(index as usize).read_unaligned() };
            self.write(nth(first, index), RegisterValue::Known(word), at);
        }
        Ok(())
    }

    fn store(
        &mut self,
        first: CcuRegister,
        count: u32,
        address: Addend,
        at: &CcuInstruction,
    ) -> TrapResult {
        let words = self.words(address, count, at)?;
        for index in 0..count {
            let word = self.known(nth(first, index), "the value", at)?;
            // SAFETY: as in `load`.
            unsafe { words.add(index as usize).write_unaligned(word) };
        }
        Ok(())
    }

    pub fn set_bits(&mut self, die: u32, bits: EventBits) {
        let counting = self.device.event_log.is_on();
        let lost = self.chip.die(die).set_among(bits);
        if lost != 0 && !counting {
            self.warn_lost(lost, &format!("event {} on die {die}", bits.event));
        }
        self.chip.die(die).record(bits, counting);
    }

    fn warn_lost(&self, mask: u16, owner: &str) {
        let (name, bits) = (&self.kernel.name, bit_names(mask));
        let warning = format_args!("in {name}, a second record of {bits} of {owner} is lost");
        self.device.warn(WarningKind::LostRecord, warning);
    }

    /// Returns whether the wait is over. It is recorded at the first attempt, since it may never
    /// end.
    pub fn wait(
        &mut self,
        queue: QueueId,
        bits: EventBits,
        has_arrived: bool,
        at: &CcuInstruction,
    ) -> bool {
        let die = self.kernel.die;
        if !has_arrived {
            self.log_bits(queue, at, QueuedTask::Wait, bits.mask, event_bit(die, bits));
        }
        match bits.mask & !self.chip.die(die).set_among(bits) {
            0 => {
                self.chip.take(die, bits);
                true
            }
            missing => {
                let what = format!("waits for {} of event {}", bit_names(missing), bits.event);
                self.block(what, None, at)
            }
        }
    }

    pub fn wait_for_peer(
        &mut self,
        queue: QueueId,
        index: ChannelIndex,
        (notify, mask): (u32, u16),
        has_arrived: bool,
        at: &CcuInstruction,
    ) -> bool {
        let (channel, counting) = (self.channel(index), self.device.event_log.is_on());
        if !has_arrived {
            self.log_bits(queue, at, QueuedTask::Wait, mask, notify_bit(channel, notify));
        }
        let owner = || format!("notify {notify} of the channel with rank {}", channel.peer.rank);
        let missing = mask & !self.port(index).set_among(channel, notify, mask);
        if missing != 0 {
            let what = format!("waits for {} of {}", bit_names(missing), owner());
            return self.block(what, Some(index), at);
        }
        let lost = self.port(index).take(notify, mask, counting);
        if lost != 0 {
            self.warn_lost(lost, &owner());
        }
        true
    }

    fn notify(&mut self, index: ChannelIndex, message: NotifyMessage, at: &CcuInstruction) -> bool {
        let (channel, queue) = (self.channel(index), self.state.queue);
        self.state.blocked_on = None;
        if !channel.post(message) {
            let what = format!("waits for rank {} to take its earlier records", channel.peer.rank);
            return self.block(what, Some(index), at);
        }
        if let Some((index, _)) = message.slot {
            let resource = CcuResource::Slot { channel: channel.id, index, far: true };
            self.log(queue, &at.stack, QueuedTask::Touch { resource, writes: true });
        }
        self.log_bits(
            queue,
            at,
            QueuedTask::Record,
            message.mask,
            notify_bit(channel, message.notify),
        );
        true
    }

    fn block(&mut self, what: String, channel: Option<ChannelIndex>, at: &CcuInstruction) -> bool {
        self.device.event_log.flush();
        self.state.blocked_on = Some(BlockedOn { what, channel, stack: at.stack.clone() });
        false
    }

    pub fn log(&mut self, queue: QueueId, stack: &CallStack, task: QueuedTask) {
        let launch = Some(self.state.launch);
        self.state.tasks += 1;
        self.device.event_log.write_at(stack, |site| LogEvent::QueuedTask {
            queue,
            launch,
            task,
            site,
        });
    }

    /// Logs a record or a wait for each bit of a mask.
    fn log_bits(
        &mut self,
        queue: QueueId,
        at: &CcuInstruction,
        task: fn(SyncObject) -> QueuedTask,
        mask: u16,
        flag: impl Fn(usize) -> SyncObject,
    ) {
        self.state.logged_accesses.clear();
        each_bit(mask).for_each(|bit| self.log(queue, &at.stack, task(flag(bit))));
    }
}

fn event_bit(die: u32, EventBits { event, .. }: EventBits) -> impl Fn(usize) -> SyncObject {
    move |bit| SyncObject::Bits { die, event, mask: 1 << bit }
}

fn notify_bit(channel: &Channel, notify: u32) -> impl Fn(usize) -> SyncObject {
    move |bit| SyncObject::Channel { channel: channel.id, index: notify * 16 + bit as u32 }
}

impl Interpreter<'_> {
    /// Writes a trap to the event log, and returns its message.
    pub fn log_trap(&self, Trap { kernel_fault, places }: Trap) -> String {
        let launch = self.state.launch;
        let mut clauses = Vec::new();
        for (stack, what) in places {
            clauses.push(format!("{what}{}", stack.location_with_callers()));
            self.device.event_log.write_at(&stack, |site| match kernel_fault {
                Some(kernel_fault) => LogEvent::KernelFault { launch, kernel_fault, what, site },
                None => LogEvent::Unimplemented { call: what, site },
            });
        }
        let needs = if kernel_fault.is_some() { "" } else { "needs what the toolkit lacks: " };
        let (name, die) = (&self.kernel.name, self.kernel.die);
        format!("{name} on die {die} {needs}{}", clauses.join("; "))
    }

    /// Logs a trap, and returns the error with which the device stops.
    pub fn report(&self, trap: Trap) -> ApiError {
        ApiError::new(ErrorCode::Kernel, self.log_trap(trap)).quiet()
    }
}
