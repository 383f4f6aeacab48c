//! What hosts send each other over their own sockets and pipes. `toolkit/src/messages.c` records it.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use super::clock::Clock;

/// One call that has sent or received some bytes.
#[derive(Debug, Clone, Copy)]
pub struct HostMessage {
    /// As in [`LogEvent::Time`](crate::LogEvent::Time): before a send, and after a receipt.
    pub time: u64,
    pub process: u32,
    pub is_sent: bool,
    /// Names one direction of a connection.
    pub stream: u64,
    pub bytes: u64,
}

impl HostMessage {
    /// Reads those of a run from the folder of its logs.
    pub fn read_all(folder: &Path) -> io::Result<Vec<Self>> {
        let bytes = match std::fs::read(folder.join("messages")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other?,
        };
        let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
        let message = |&[time, process, is_sent, stream, bytes]: &[u64; 5]| Self {
            time,
            process: process as u32,
            is_sent: is_sent != 0,
            stream,
            bytes,
        };
        Ok(words.as_chunks().0.iter().map(message).collect())
    }
}

/// The bytes that are on their way in one direction of a connection, with their senders' clocks.
#[derive(Default)]
pub struct ByteStream(VecDeque<(u64, Clock)>);

impl ByteStream {
    pub fn send(&mut self, bytes: u64, sender: Clock) {
        self.0.push_back((bytes, sender));
    }

    pub fn receive(&mut self, mut bytes: u64, receiver: &mut Clock) {
        while let Some((left, sender)) = self.0.front_mut().filter(|_| bytes > 0) {
            receiver.join(sender);
            let taken = bytes.min(*left);
            (bytes, *left) = (bytes - taken, *left - taken);
            if *left == 0 {
                self.0.pop_front();
            }
        }
    }
}
