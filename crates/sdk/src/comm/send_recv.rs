//! The built-in send and receive. A sender posts where its data is, and the receiver copies it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use hcclang_ir::Rank;
use hcclang_recording::event::{BuiltIn, QueuedTask};

use super::Comm;
use super::control_block::CommControlBlock;
use crate::call;
use crate::device::{Device, Peer, Queue, StepResult, TaskBody};
use crate::error::{ApiResult, ensure};
use crate::memory::DeviceSpan;

#[derive(Clone)]
pub struct PeerMessage {
    pub is_send: bool,
    pub peer: Rank,
    pub span: DeviceSpan,
}

/// Messages that proceed concurrently. Those to one peer, or from one peer, keep their order.
struct Exchange {
    comm: Arc<Comm>,
    /// For each peer and direction: its messages, and the number under which the first send was
    /// posted.
    queues: Vec<(VecDeque<PeerMessage>, Option<u64>)>,
}

impl Comm {
    pub fn exchange(self: &Arc<Self>, stream: &Arc<Queue>, messages: Vec<PeerMessage>) {
        let ranges = |is_send| {
            let these = messages.iter().filter(|message| message.is_send == is_send);
            these.map(|message| (message.span.home(), message.span.bytes)).collect()
        };
        let call = call::name().to_owned();
        let entry = BuiltIn {
            call,
            comm: Some(self.id),
            reads: ranges(true),
            writes: ranges(false),
            is_zero: false,
        };
        let mut queues = std::collections::BTreeMap::<_, VecDeque<_>>::new();
        for message in messages {
            queues.entry((!message.is_send, message.peer)).or_default().push_back(message);
        }
        let comm = self.clone();
        self.device.submit(stream, move |device, stream| {
            let queues = queues.values().map(|queue| (queue.clone(), None)).collect();
            comm.uses(stream);
            let exchange = Exchange { comm: comm.clone(), queues };
            device.enqueue(stream, exchange, Some(QueuedTask::BuiltIn(Box::new(entry.clone()))));
        });
    }

    /// Returns whether the peer has received the message.
    fn send(&self, message: &PeerMessage, number: &mut Option<u64>) -> bool {
        let send_slot = CommControlBlock::of(self.own()).send_slot(message.peer);
        let taken = send_slot.taken.load(SeqCst);
        if number.is_none() && send_slot.posted.load(SeqCst) == taken {
            send_slot.offset.store(message.span.offset, SeqCst);
            send_slot.bytes.store(message.span.bytes, SeqCst);
            send_slot.posted.store(*number.insert(taken + 1), SeqCst);
            self.peers[message.peer as usize].status().wake();
        }
        number.take_if(|number| taken >= *number).is_some()
    }

    /// Returns whether the message has arrived.
    fn receive(&self, PeerMessage { peer, span, .. }: &PeerMessage) -> ApiResult<bool> {
        let sender = &self.peers[*peer as usize];
        let send_slot = CommControlBlock::of(sender).send_slot(self.rank);
        if send_slot.posted.load(SeqCst) == send_slot.taken.load(SeqCst) {
            return Ok(false);
        }
        let (sent, wanted) = (send_slot.bytes.load(SeqCst), span.bytes);
        ensure!(
            sent == wanted,
            Parameter,
            "rank {peer} sends {sent} bytes, and this rank receives {wanted}"
        );
        if self.device.has_data(span) {
            span.copy_from(&DeviceSpan::of_peer(
                &sender.arena,
                send_slot.offset.load(SeqCst),
                sent,
            ));
        }
        send_slot.taken.fetch_add(1, SeqCst);
        sender.status().wake();
        Ok(true)
    }
}

impl Exchange {
    fn first(&self) -> Option<&PeerMessage> {
        self.queues.iter().find_map(|queue| queue.0.front())
    }
}

impl TaskBody for Exchange {
    fn step(&mut self, device: &Arc<Device>) -> ApiResult<StepResult> {
        for (messages, number) in &mut self.queues {
            while let Some(message) = messages.front() {
                let done = match message.is_send {
                    true => self.comm.send(message, number),
                    false => self.comm.receive(message)?,
                };
                if !done {
                    break;
                }
                messages.pop_front();
                device.status().advance();
            }
        }
        Ok(if self.first().is_some() { StepResult::Blocked } else { StepResult::Done })
    }

    fn describe(&self) -> String {
        self.first().map_or(String::new(), |PeerMessage { is_send, peer, span }| {
            let verb = if *is_send { "receive" } else { "send" };
            format!("waits for rank {peer} to {verb} {} bytes", span.bytes)
        })
    }

    fn peer(&self) -> Option<&Peer> {
        self.first().map(|message| &*self.comm.peers[message.peer as usize])
    }

    fn limit(&self) -> Option<Duration> {
        Some(Duration::MAX)
    }
}
