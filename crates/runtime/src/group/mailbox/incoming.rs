//! The connections on which a rank receives.

use std::io;
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, Shutdown};

use super::socket::{Socket, are_too_many};
use super::{Inbox, packet};
use crate::{Error, lock};

/// The most connections that are accepted before any is closed again.
const BATCH: usize = 4;

/// A thread that sleeps on the sockets shares them, so that they stay open until it wakes.
pub struct Incoming {
    listener: Arc<Socket>,
    /// In the order in which they were made.
    open: Vec<Connection>,
    buffer: Vec<u8>,
    /// Counts the packets that were read.
    clock: u64,
}

struct Connection {
    socket: Arc<Socket>,
    /// When its latest packet was read.
    heard: Option<u64>,
}

impl Incoming {
    pub fn new(listener: Socket) -> Self {
        let buffer = vec![0; packet::MAX_PACKET];
        Self { listener: listener.into(), open: Vec::new(), buffer, clock: 0 }
    }

    /// The connections, and then the listener.
    pub fn sockets(&self) -> impl Iterator<Item = &Arc<Socket>> {
        self.open.iter().map(|it| &it.socket).chain([&self.listener])
    }

    /// Empties the connections, and accepts a few new ones. Says whether there were new ones, for
    /// which it must be called again.
    pub fn collect(&mut self, inbox: &Mutex<Inbox>) -> Result<bool, Error> {
        self.empty_all(inbox)
            .and_then(|has_callers| {
                self.close_idle(inbox)?;
                if has_callers { self.accept().map(|()| true) } else { Ok(false) }
            })
            .map_err(Error::cannot("read a control message"))
    }

    /// Says whether new connections wait. A sender made its latest connection after it last wrote
    /// to an earlier one, so if the latest is in this poll, the poll shows all of those packets.
    fn empty_all(&mut self, inbox: &Mutex<Inbox>) -> io::Result<bool> {
        let mut watched = Vec::from_iter(self.sockets().map(|it| PollFd::new(it, PollFlags::IN)));
        retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())))?;
        let mut events = Vec::from_iter(watched.iter().map(PollFd::revents));
        let (has_callers, mut nth) = (events.pop().is_some_and(|it| !it.is_empty()), 0);
        for event in events {
            if !event.is_empty() {
                self.empty(nth, inbox)?;
            }
            // The sender had hung up before the connection was emptied, so nothing is left.
            if event.contains(PollFlags::HUP) {
                self.open.remove(nth);
            } else {
                nth += 1;
            }
        }
        Ok(has_callers)
    }

    fn empty(&mut self, nth: usize, inbox: &Mutex<Inbox>) -> io::Result<()> {
        let connection = &mut self.open[nth];
        while let Some((header, message)) = packet::read(&connection.socket, &mut self.buffer)? {
            lock(inbox).add(header.from, header.number, header.topic, message);
            self.clock += 1;
            connection.heard = Some(self.clock);
        }
        Ok(())
    }

    /// Closes those that have been silent longest, while there are too many. One that is yet to
    /// bring its first packet stays, so every sender makes progress.
    fn close_idle(&mut self, inbox: &Mutex<Inbox>) -> io::Result<()> {
        while are_too_many(self.open.len()) {
            let heard = self.open.iter().enumerate().filter_map(|(nth, it)| Some((it.heard?, nth)));
            let Some((_, nth)) = heard.min() else { break };
            // From here on, a send fails and is made again on a new connection.
            net::shutdown(&self.open[nth].socket, Shutdown::Both)?;
            self.empty(nth, inbox)?;
            self.open.remove(nth);
        }
        Ok(())
    }

    fn accept(&mut self) -> io::Result<()> {
        for _ in 0..BATCH {
            match self.listener.accept() {
                Ok(Some(socket)) => {
                    self.open.push(Connection { socket: socket.into(), heard: None })
                }
                Ok(None) | Err(Errno::INTR | Errno::CONNABORTED) => {}
                Err(Errno::AGAIN) => break,
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }
}
