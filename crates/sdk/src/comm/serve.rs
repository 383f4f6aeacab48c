//! Hands a built-in collective to our own communicator.

use std::borrow::Cow;

use hcclang_communicator::{Blocks, Buffers, Communicator, Operation, Sizes};
use hcclang_ir::CollectiveKind;
use parking_lot::Mutex;

use super::Comm;
use super::collective::{Payload, Side};
use crate::call::Outcome;

/// Made by the first collective, which all ranks reach together.
pub(super) type Server = Mutex<Option<Communicator>>;

impl Side {
    fn blocks(&self) -> Blocks<'_> {
        Blocks { counts: &self.counts, displacements: self.displacements.as_deref() }
    }

    fn memory(&self) -> *mut [u8] {
        let empty = (std::ptr::dangling_mut(), 0);
        let (start, bytes) = self.span.as_ref().map_or(empty, |span| (span.readable(), span.bytes));
        std::ptr::slice_from_raw_parts_mut(start, bytes as usize)
    }
}

impl Comm {
    pub(super) fn serve(&self, payload: &Payload) -> Outcome {
        let Payload { kind, root, dtype, op, count, ref input, ref output } = *payload;
        let sizes = match kind.is_varied() {
            true => Sizes::Varied { input: input.blocks(), output: output.blocks() },
            false => Sizes::Count(count),
        };
        let operation = Operation { root, op, sizes, ..Operation::new(kind, dtype, count) };
        let mut server = self.collectives.server.lock();
        let communicator = match &mut *server {
            Some(communicator) => communicator,
            None => server.insert(Communicator::over(self.group.clone())?),
        };
        let (from, to) = (input.memory(), output.memory());
        if kind == CollectiveKind::Broadcast {
            let both = if self.rank == root { from } else { to };
            // SAFETY: the span keeps it mapped, and stream order gives it to this call.
            return Ok(communicator.run(&operation, Buffers::InPlace(unsafe { &mut *both }))?);
        }
        let overlap = from.addr() < to.addr() + to.len() && to.addr() < from.addr() + from.len();
        // SAFETY: as above, and an input that overlaps the output is copied first.
        let (input, output) = unsafe {
            (if overlap { Cow::from((*from).to_vec()) } else { Cow::from(&*from) }, &mut *to)
        };
        Ok(communicator.run(&operation, Buffers::Apart { input: &input, output })?)
    }
}
