//! Transfers and folds: their operands, the rules on them, and their entries in the event log.

use hcclang_ir::counted;
use hcclang_recording::LogEvent;
use hcclang_recording::event::{
    self, KernelFault, MemoryKind, QueueId, QueuedTask, ReductionKind, SyncObject, TransferTask,
};

use super::data::{DataMove, DataOperand};
use super::interpreter::Interpreter;
use super::resolved::{ReduceSpec, ResolvedMove, ResolvedOperand};
use super::token;
use super::trap::{Trap, TrapResult, trap_unless};
use crate::ccu::kernel::{CcuInstruction, CcuOp, CcuOperand, ChannelIndex, EventBits};
use crate::ccu::{BUFFER_BYTES, MISSIONS};
use crate::memory::DeviceSpan;

const MAX_BYTES: u64 = 256 << 20;

/// In the event log, on-chip memory has synthetic addresses: regions of this size, from
/// `FIRST_REGION` on.
const REGION: u64 = 1 << 48;
const FIRST_REGION: u64 = 1 << 60;

impl<'a> Interpreter<'a> {
    fn end(&mut self, place: CcuOperand, at: &CcuInstruction) -> TrapResult<ResolvedOperand> {
        let (channel, address, token) = match place {
            CcuOperand::Buffer(buffer) => return Ok(ResolvedOperand::Buffer(buffer)),
            CcuOperand::Local { address, token } => (None, address, token),
            CcuOperand::Remote { channel, address, token } => (Some(channel), address, token),
        };
        let address = self.known(address, "an address", at)?;
        Ok(ResolvedOperand::Memory { channel, address, token: self.known(token, "a token", at)? })
    }

    /// Reads the registers of a transfer or a fold, and checks its length.
    pub fn resolve(&mut self, at: &'a CcuInstruction) -> TrapResult<ResolvedMove<'a>> {
        let (to, from, bytes, sum, done) = match at.op {
            CcuOp::Transfer { to, from, bytes, reduce, done } => {
                let (to, from) = (self.end(to, at)?, self.end(from, at)?);
                let sum = reduce.map(|(input, op)| ReduceSpec { input, output: input, op });
                (to, sum.map(|_| to).into_iter().chain([from]).collect(), bytes, sum, done)
            }
            CcuOp::Fold { ref buffers, input, output, op, bytes, done } => {
                let from = Vec::from_iter(buffers.iter().copied().map(ResolvedOperand::Buffer));
                (from[0], from, bytes, Some(ReduceSpec { input, output, op }), done)
            }
            _ => return Err(Trap::unimplemented(&at.stack, format!("{} in a loop", at.call))),
        };
        let bytes = self.known(bytes, "the length", at)?;
        trap_unless!(
            bytes > 0,
            Length,
            at,
            "moves 0 bytes, which is undefined; guard it with CCU_IF"
        );
        trap_unless!(
            bytes <= MAX_BYTES,
            Length,
            at,
            "moves {bytes} bytes, and the limit is 256 MiB"
        );
        if let Some(ReduceSpec { input, .. }) = sum {
            let is_whole = bytes.is_multiple_of(input.bytes() as u64);
            trap_unless!(
                is_whole,
                Length,
                at,
                "reduces {bytes} bytes, which cuts an element of {input}"
            );
        }
        let ends = || from.iter().chain([&to]);
        // A local copy may continue into the next buffers, as in Huawei's own kernels.
        let is_confined = ends().any(|end| matches!(end, ResolvedOperand::Buffer(_)))
            && (sum.is_some() || ends().any(|end| end.is_remote()));
        trap_unless!(
            !is_confined || bytes <= BUFFER_BYTES,
            Length,
            at,
            "moves {bytes} bytes, and a buffer has {BUFFER_BYTES}"
        );
        let overlaps = from.iter().any(|&end| !end.is(to) && end.overlaps(bytes, to, bytes));
        trap_unless!(!overlaps, Range, at, "has a source that overlaps its destination");
        Ok(ResolvedMove { to, from, bytes, sum, done, at })
    }

    pub fn local(
        &self,
        role: &str,
        address: u64,
        bytes: u64,
        at: &CcuInstruction,
    ) -> TrapResult<DeviceSpan> {
        self.device.heap.span(role, address, bytes).map_err(|error| {
            let kernel_fault = match error.rule {
                Some(event::HardwareRule::AllocationBounds) => KernelFault::OutsideAllocation,
                _ => KernelFault::Range,
            };
            Trap::new(kernel_fault, &at.stack, format!("finds that {}", error.reason))
        })
    }

    /// Finds the bytes of an operand.
    pub fn operand(
        &mut self,
        end: ResolvedOperand,
        bytes: u64,
        at: &CcuInstruction,
    ) -> TrapResult<DataOperand> {
        let (channel, address, token) = match end {
            ResolvedOperand::Memory { channel, address, token } => (channel, address, token),
            ResolvedOperand::Buffer(first) => {
                let (own, past) =
                    (&self.kernel.buffers, first + bytes.div_ceil(BUFFER_BYTES) as u32);
                trap_unless!(
                    own.start <= first && past <= own.end,
                    Range,
                    at,
                    "needs buffer {}, and has {}",
                    (past - 1).saturating_sub(own.start),
                    counted(own.len(), "buffer")
                );
                return Ok(DataOperand::Buffer(first as usize * BUFFER_BYTES as usize));
            }
        };
        let peer = channel.map(|channel| &self.channel(channel).peer);
        let (arena, process, device) = match peer {
            Some(peer) => (&peer.arena, peer.process, peer.device),
            None => (&self.device.heap.arena, self.device.process.id, self.device.id),
        };
        let whose = || peer.map_or("its own".to_owned(), |peer| format!("rank {}'s", peer.rank));
        if token & token::WIDENING != 0 && token::is_token(token & !token::WIDENING) {
            let what = "a token that widens a loop's address step".to_owned();
            return Err(Trap::unimplemented(&at.stack, what));
        }
        let asked = match token::range(arena, process, device, token) {
            Some(asked) => asked,
            // HCCL's own kernels use a peer's token with their own memory, so the hardware cannot
            // be checking it there.
            None if peer.is_none()
                && token::is_token(token)
                && self.local("", address, bytes, at).is_ok() =>
            {
                0..0
            }
            None => return Err(self.foreign_token(channel, address, token, at)),
        };
        let span = match peer {
            None => self.local("an operand", address, bytes, at)?,
            Some(_) => DeviceSpan::allocated(arena, address, bytes).ok_or_else(|| {
                let skip = i128::from(address) - i128::from(arena.home + asked.start);
                let what = format!(
                    "addresses {bytes} bytes that lie in none of {} allocations, at offset {skip} of its token's {} bytes",
                    whose(),
                    asked.end - asked.start
                );
                Trap::new(KernelFault::OutsideAllocation, &at.stack, what)
            })?,
        };
        Ok(DataOperand::Memory(span))
    }

    /// Explains why a token is not valid for the memory of an operand.
    fn foreign_token(
        &self,
        channel: Option<ChannelIndex>,
        address: u64,
        token: u64,
        at: &CcuInstruction,
    ) -> Trap {
        let own = (None, &self.device.heap.arena, self.device.process.id, self.device.id);
        let peers = self.kernel.channels.iter().map(|channel| &channel.peer);
        let peers = peers.map(|peer| (Some(peer.rank), &peer.arena, peer.process, peer.device));
        let mut reached = [own].into_iter().chain(peers);
        let owner = reached.find(|it| token::range(it.1, it.2, it.3, token).is_some());
        let peer = channel.map(|channel| &self.channel(channel).peer);
        let whose = |rank: Option<u32>| rank.map_or("its own".into(), |it| format!("rank {it}'s"));
        let meant = whose(peer.map(|peer| peer.rank));
        let (kernel_fault, what) = match owner {
            Some((rank, arena, ..)) => {
                // Forked ranks can have the same addresses, so either the channel or the token may
                // be wrong.
                let has_it = |arena| DeviceSpan::allocated(arena, address, 1).is_some();
                let way = peer.map_or("a local address".to_owned(), |peer| {
                    format!("its channel to rank {}", peer.rank)
                });
                match (has_it(arena), has_it(peer.map_or(own.1, |peer| &peer.arena))) {
                    (true, false) => (
                        KernelFault::Channel,
                        format!("uses {way}, but has {} address and token", whose(rank)),
                    ),
                    (true, true) => {
                        (KernelFault::Channel, format!("uses {way}, but has {} token", whose(rank)))
                    }
                    _ => (
                        KernelFault::Token,
                        format!("addresses {meant} memory with {} token", whose(rank)),
                    ),
                }
            }
            None if token::is_token(token) => (
                KernelFault::Channel,
                format!(
                    "addresses {meant} memory with the token of a rank to which this kernel has no channel"
                ),
            ),
            None => (
                KernelFault::Token,
                format!(
                    "addresses {meant} memory with {token:#x}, which is not from HcommCcuGetMemToken"
                ),
            ),
        };
        Trap::new(kernel_fault, &at.stack, what)
    }

    /// Checks the move's operands, each with `reach` more bytes of memory. Returns `None` if their
    /// data is not emulated.
    pub fn data_move(&mut self, moved: &ResolvedMove, reach: u64) -> TrapResult<Option<DataMove>> {
        let operands = moved.accesses().map(|(end, bytes, _)| {
            let more = if matches!(end, ResolvedOperand::Buffer(_)) { 0 } else { reach };
            self.operand(end, bytes + more, moved.at)
        });
        let operands = operands.collect::<TrapResult<Vec<_>>>()?;
        let has_data = operands.iter().all(|operand| match operand {
            DataOperand::Memory(span) => self.device.has_data(span),
            DataOperand::Buffer(_) => true,
        });
        Ok(has_data.then_some(DataMove { operands, bytes: moved.bytes as usize, sum: moved.sum }))
    }

    pub fn start(&mut self, queue: QueueId, moved: &ResolvedMove) -> TrapResult {
        let (die, EventBits { event, mask }) = (self.kernel.die, moved.done);
        if let Some(data_move) = self.data_move(moved, 0)? {
            self.chip.start(self.state.launch, die, moved.done, data_move);
        }
        self.set_bits(die, moved.done);
        let transfer = TransferTask {
            atomic: false,
            dst: self.place(moved.to, moved.at),
            sources: moved.from.iter().map(|&end| self.place(end, moved.at)).collect(),
            bytes: moved.bytes,
            reduction: moved.sum.map(|sum| ReductionKind::new(sum.output, sum.op)),
            done: Some(SyncObject::Bits { die, event, mask }),
        };
        self.log(queue, &moved.at.stack, QueuedTask::Transfer(transfer));
        Ok(())
    }

    /// An operand as the event log has it.
    pub fn place(&mut self, end: ResolvedOperand, at: &CcuInstruction) -> event::DeviceAddress {
        match end {
            ResolvedOperand::Memory { channel, address, .. } => event::DeviceAddress {
                channel: channel.map(|channel| self.channel(channel).id),
                address,
            },
            ResolvedOperand::Buffer(buffer) => {
                self.on_chip(0, u64::from(buffer) * BUFFER_BYTES, at)
            }
        }
    }

    /// A synthetic operand that represents a buffer in all rounds of a loop at once.
    pub fn temporary(&mut self, offset: u64, at: &CcuInstruction) -> event::DeviceAddress {
        self.on_chip(1 + self.kernel.mission, offset, at)
    }

    fn on_chip(&mut self, region: u32, offset: u64, at: &CcuInstruction) -> event::DeviceAddress {
        let address = FIRST_REGION + u64::from(self.kernel.die * (1 + MISSIONS) + region) * REGION;
        if self.chip.logged_regions.insert(address) {
            let (bytes, kind) = (REGION, MemoryKind::OnChip);
            let event = |site| LogEvent::Allocate { address, bytes, kind, site };
            self.device.event_log.write_at(&at.stack, event);
        }
        event::DeviceAddress { channel: None, address: address + offset }
    }
}
