//! Checks the arguments of a post, and makes its request.

use hcclang_ir::{DataType, Operator};
use hcclang_recording::event::{BlockStep, CoreFault, Pipe};
use hcclang_runtime::one_sided::{Config, MAX_BYTES, Order, REDUCED_TYPES};
use hcclang_topology::Protocol;

use crate::abi::{Address, Handle};
use crate::aiv::block::Block;
use crate::aiv::trap::{Trap, TrapResult, require};
use crate::error::print_line;
use crate::memory::DeviceSpan;
use crate::one_sided::{Operation, Request, Route, Signal, SignalOp};
use crate::pointers::{CText, In};

const MAX_ROCE_BYTES: u64 = (2 << 30) - 1;

// As in `hcclang/one_sided.h`.
const WRITE: u32 = 1;
const READ: u32 = 2;
const REDUCE: u32 = 3;
const VALUE: u32 = 4;
const STORE: u32 = 1;
const ADD: u32 = 2;
const COMPARE_SWAP: u32 = 3;

/// An `HcclangCommSegment`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Segment {
    address: Address,
    bytes: u32,
}

/// An `HcclangCommPost`.
#[repr(C)]
pub struct PostParams {
    call: CText,
    channel: Handle,
    remote: Address,
    local: Address,
    bytes: u64,
    segments: In<Segment>,
    value: [u8; 16],
    signal: Address,
    fetch: Address,
    operand: u64,
    compare: u64,
    segment_count: u32,
    operation: u32,
    dtype: u32,
    op: u32,
    signal_op: u32,
    signal_bytes: u32,
    order: u8,
    fence: u8,
    cqe: u8,
    commits: u8,
    is_internal: u8,
}

impl Block {
    fn local_span(&self, route: &Route, address: Address, bytes: u64) -> TrapResult<DeviceSpan> {
        let span = self.launch.device.heap.span("the local range", address, bytes);
        let span = span.map_err(|error| self.out_of_bounds(&error.reason))?;
        let over_roce = route.channel.as_ref().filter(|it| it.protocol == Protocol::Roce);
        match over_roce.is_none_or(|channel| channel.has_registered(address, bytes)) {
            true => Ok(span),
            false => Err(self.out_of_bounds("the local range is not registered, as RoCE needs")),
        }
    }

    /// The address is the one that the peer has, or the one that the toolkit has given for it here.
    fn remote_span(&self, route: &Route, address: Address, bytes: u64) -> TrapResult<DeviceSpan> {
        let at_home = DeviceSpan::at_home(&route.peer.arena, address, bytes);
        let Some(channel) = &route.channel else {
            return at_home.ok_or_else(|| self.out_of_bounds("the remote range is in no window"));
        };
        let find = |address| channel.remote("the remote range", address, bytes);
        let is_meant = DeviceSpan::allocated(&route.peer.arena, address, 1).is_some();
        let found = find(address).or_else(|error| match at_home {
            Some(span) => {
                find(span.address()).map_err(|other| if is_meant { other } else { error })
            }
            None => Err(error),
        });
        found.map_err(|error| self.out_of_bounds(&error.reason))
    }

    fn out_of_bounds(&self, reason: &str) -> Box<Trap> {
        self.trap(CoreFault::Range, Pipe::S, format!("posts a request, and {reason}"))
    }

    /// Each local range, with the remote one that it goes to or comes from.
    fn pairs(&self, route: &Route, post: &PostParams) -> TrapResult<Vec<(DeviceSpan, DeviceSpan)>> {
        let locals = match post.segments.array(post.segment_count as usize) {
            Ok(all) if !post.segments.is_null() => {
                Vec::from_iter(all.iter().map(|segment| (segment.address, segment.bytes.into())))
            }
            _ => vec![(post.local, post.bytes)],
        };
        let total: u64 = locals.iter().map(|local| local.1).sum();
        let is_roce = route.channel.as_ref().is_some_and(|it| it.protocol == Protocol::Roce);
        let most = if is_roce { MAX_ROCE_BYTES } else { MAX_BYTES as u64 };
        require!(
            self,
            (1..=most).contains(&total),
            Operand,
            Pipe::S,
            "posts a request of {total} bytes, and one has from 1 to {most}"
        );
        let (remote, mut done) = (self.remote_span(route, post.remote, total)?, 0);
        let pair = |(address, bytes)| {
            let far =
                remote.part(remote.address() + done, bytes).expect("it is a part of the total");
            done += bytes;
            Ok((self.local_span(route, address, bytes)?, far))
        };
        locals.into_iter().filter(|local| local.1 > 0).map(pair).collect()
    }

    fn require_aligned(&self, span: &DeviceSpan, bytes: u64) -> TrapResult {
        let is_aligned = span.offset.is_multiple_of(bytes);
        require!(
            self,
            is_aligned,
            Operand,
            Pipe::S,
            "posts to an address that is not aligned to {bytes} bytes"
        );
        Ok(())
    }

    fn reduction(&self, post: &PostParams) -> TrapResult<(DataType, Operator)> {
        let (dtype, op) = (self.data_type(post.dtype)?, self.operator(post.op)?);
        let exists = REDUCED_TYPES.contains(&dtype) && op != Operator::Prod;
        require!(
            self,
            exists,
            Operand,
            Pipe::S,
            "asks for a remote {op} of {dtype}, which the hardware lacks"
        );
        Ok((dtype, op))
    }

    fn signal(&self, route: &Route, post: &PostParams) -> TrapResult<Option<Signal>> {
        let op = match post.signal_op {
            STORE => SignalOp::Store(post.operand.to_le_bytes().to_vec()),
            ADD => SignalOp::Add(post.operand),
            COMPARE_SWAP => SignalOp::CompareSwap { compare: post.compare, swap: post.operand },
            _ => return Ok(None),
        };
        let bytes = if post.signal_bytes == 4 && post.signal_op != STORE { 4 } else { 8 };
        let word = self.remote_span(route, post.signal, bytes)?;
        self.require_aligned(&word, bytes)?;
        let fetch = (post.signal_bytes != 0).then(|| self.local_span(route, post.fetch, bytes));
        Ok(Some(Signal { word, op, fetch: fetch.transpose()? }))
    }

    fn request(&self, route: &Route, post: &PostParams) -> TrapResult<Request> {
        let mut signal = self.signal(route, post)?;
        let operation = match post.operation {
            WRITE => Operation::Write(self.pairs(route, post)?),
            READ => Operation::Read(self.pairs(route, post)?),
            REDUCE => {
                let ((dtype, op), pair) =
                    (self.reduction(post)?, self.pairs(route, post)?.remove(0));
                self.require_aligned(&pair.1, dtype.bytes() as u64)?;
                Operation::Reduce(pair, dtype, op)
            }
            VALUE => {
                let value = post.value[..post.value.len().min(post.bytes as usize)].to_vec();
                let word = self.remote_span(route, post.remote, value.len() as u64)?;
                if signal.is_some() {
                    Operation::Value(value, word)
                } else {
                    // A peer may wait for it.
                    signal = Some(Signal { word, op: SignalOp::Store(value), fetch: None });
                    Operation::None
                }
            }
            _ => Operation::None,
        };
        let order = [Order::None, Order::Relaxed, Order::Strong].get(usize::from(post.order & 3));
        let order =
            *order.ok_or_else(|| self.bad_operand(format!("posts with odr {}", post.order)))?;
        let (ordered_completion, fence, cqe) =
            (post.order & 4 != 0, post.fence != 0, post.cqe != 0);
        let config = Config { order, ordered_completion, fence, cqe };
        Ok(Request { number: 0, peer: route.peer.clone(), operation, signal, config })
    }

    /// Returns 0, or -1 if the queue has no room.
    pub fn post(&mut self, post: &PostParams) -> TrapResult<i32> {
        let route = self.driven_route(post.channel)?;
        let request = self.request(&route, post)?;
        let call = String::from_utf8_lossy(post.call.bytes().unwrap_or_default());
        let posted = Box::new(request.posted(&call, post.is_internal != 0));
        self.count_operation()?;
        if let Err(cause) = route.queue.post(request) {
            print_line(format_args!("{}: {call}: {cause}", self.launch.device.display_name()));
            return Ok(-1);
        }
        self.progress.store();
        self.log_step(BlockStep::Post { queue: route.queue.id, request: posted });
        if post.commits != 0 {
            self.commit(post.channel)?;
        }
        Ok(0)
    }
}
