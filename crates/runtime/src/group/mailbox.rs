//! Messages and descriptors between ranks of one user on one host.
//!
//! Each rank listens on an abstract Unix socket with a random name. A message is one packet on a
//! connection of its own, so a rank holds one descriptor however many peers it has. Both ends ask
//! the kernel who the other is, and deal only with their own user. Messages from other hosts are
//! delivered to the same inbox.

use std::collections::VecDeque;
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use hcclang_ir::Rank;
use rustc_hash::FxHashMap;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::{Error, lock};

/// The most bytes in a message, well below a socket's buffer.
pub const MAX_BYTES: usize = 32 << 10;
/// The most descriptors in a message, which is the kernel's limit.
pub const MAX_FILES: usize = 253;
const HEADER: usize = 12;

/// Where a rank's mailbox is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Address(pub [u8; 16]);

/// What a message is about. Messages of one sender and topic arrive in order.
pub type Topic = u64;

pub struct Letter {
    pub bytes: Vec<u8>,
    pub files: Vec<OwnedFd>,
}

/// Why a message was not sent.
pub enum Undelivered {
    /// Too many messages are on their way. Collect this rank's own, and try again.
    Busy,
    /// Nobody listens there.
    Gone,
    /// Another user does.
    Stranger,
    Failed(Errno),
}

pub struct Mailbox {
    address: Address,
    socket: OwnedFd,
    /// Readable from a delivery until the next collection.
    slot: Option<OwnedFd>,
    inbox: Mutex<Inbox>,
}

#[derive(Default)]
pub struct Inbox {
    /// Connections whose packet has not come yet, oldest first.
    open: Vec<OwnedFd>,
    letters: FxHashMap<(Rank, Topic), VecDeque<Letter>>,
}

impl Address {
    fn socket(self) -> Result<SocketAddrUnix, Errno> {
        let name = format!("hcclang-{:032x}", u128::from_le_bytes(self.0));
        SocketAddrUnix::new_abstract_name(name.as_bytes())
    }

    pub fn connect(self) -> Result<OwnedFd, Undelivered> {
        let socket = new_socket()?;
        net::connect(&socket, &self.socket()?)?;
        if is_own_user(&socket) { Ok(socket) } else { Err(Undelivered::Stranger) }
    }

    /// Whether its owner has closed it, or died.
    pub fn is_gone(self) -> bool {
        matches!(self.connect(), Err(Undelivered::Gone | Undelivered::Stranger))
    }

    /// Never blocks.
    pub fn send(
        self,
        (from, topic): (Rank, Topic),
        bytes: &[u8],
        files: &[BorrowedFd],
    ) -> Result<(), Undelivered> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !files.is_empty() && !control.push(SendAncillaryMessage::ScmRights(files)) {
            return Err(Undelivered::Failed(Errno::TOOBIG));
        }
        let (from, topic) = (from.to_le_bytes(), topic.to_le_bytes());
        let parts = [&from[..], &topic, bytes].map(IoSlice::new);
        net::sendmsg(self.connect()?, &parts, &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }
}

impl From<Errno> for Undelivered {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::AGAIN | Errno::INTR | Errno::TOOMANYREFS => Self::Busy,
            Errno::CONNREFUSED | Errno::CONNRESET | Errno::PIPE => Self::Gone,
            _ => Self::Failed(errno),
        }
    }
}

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn new_socket() -> Result<OwnedFd, Errno> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)
}

fn is_own_user(connection: &OwnedFd) -> bool {
    net::sockopt::socket_peercred(connection)
        .is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

impl Mailbox {
    pub fn open() -> Result<Self, Error> {
        let open = || {
            let mut address = Address([0; 16]);
            rustix::rand::getrandom(&mut address.0[..], rustix::rand::GetRandomFlags::empty())?;
            let socket = new_socket()?;
            net::bind(&socket, &address.socket()?)?;
            net::listen(&socket, i32::MAX)?;
            Ok::<_, Errno>(Self { address, socket, slot: None, inbox: Mutex::default() })
        };
        open().map_err(Error::cannot("open the control channel"))
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// One that takes deliveries too.
    pub fn with_slot(self) -> Result<Self, Error> {
        let slot = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        Ok(Self { slot: Some(slot.map_err(Error::cannot("open the control channel"))?), ..self })
    }

    /// Adds a message that came over the network.
    pub fn deliver(&self, from: Rank, topic: Topic, bytes: Vec<u8>) {
        let mut inbox = lock(&self.inbox);
        inbox
            .letters
            .entry((from, topic))
            .or_default()
            .push_back(Letter { bytes, files: Vec::new() });
        self.slot.iter().for_each(|slot| _ = rustix::io::write(slot, &1_u64.to_ne_bytes()));
    }

    /// All that has arrived.
    pub fn collect(&self) -> Result<MutexGuard<'_, Inbox>, Error> {
        let mut inbox = lock(&self.inbox);
        self.slot.iter().for_each(|slot| _ = rustix::io::read(slot, &mut [0; 8]));
        loop {
            let accepted = match net::accept_with(&self.socket, FLAGS) {
                Ok(connection) => Some(connection),
                Err(Errno::AGAIN) => None,
                Err(Errno::INTR | Errno::CONNABORTED) => continue,
                Err(errno) => return Err(Error::cannot("accept a control message")(errno)),
            };
            let last = accepted.is_none();
            inbox.open.extend(accepted.filter(is_own_user));
            // A sender connects again only after it has sent, so the oldest first keeps its order.
            for connection in std::mem::take(&mut inbox.open) {
                inbox.read(connection)?;
            }
            if last {
                return Ok(inbox);
            }
        }
    }

    /// Sleeps until a message may have come, or a short while has passed.
    pub fn pause(&self) {
        // Neither a late packet nor a message that another thread collects ends the sleep.
        let idle = self.inbox.lock().is_ok_and(|inbox| inbox.open.is_empty());
        let most = if idle { Duration::from_millis(10) } else { Duration::from_micros(100) };
        let mut watched = vec![PollFd::new(&self.socket, PollFlags::IN)];
        watched.extend(self.slot.iter().map(|slot| PollFd::new(slot, PollFlags::IN)));
        let _ = poll(&mut watched, most.try_into().ok().as_ref());
    }
}

impl Inbox {
    fn read(&mut self, connection: OwnedFd) -> Result<(), Error> {
        let mut packet = [0; HEADER + MAX_BYTES];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let parts = &mut [IoSliceMut::new(&mut packet)];
        let received = match net::recvmsg(&connection, parts, &mut control, RecvFlags::CMSG_CLOEXEC)
        {
            Ok(received) => received,
            Err(Errno::AGAIN | Errno::INTR) => {
                self.open.push(connection);
                return Ok(());
            }
            Err(errno) => return Err(Error::cannot("read a control message")(errno)),
        };
        if received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(Error::cannot("receive shared memory")(Errno::MFILE));
        }
        // An empty connection only asked whether this rank is alive.
        let Some((from, rest)) = packet[..received.bytes].split_first_chunk() else {
            return Ok(());
        };
        let Some((topic, bytes)) = rest.split_first_chunk() else { return Ok(()) };
        let files = control.drain().flat_map(|message| match message {
            RecvAncillaryMessage::ScmRights(files) => files.collect(),
            _ => Vec::new(),
        });
        let key = (Rank::from_le_bytes(*from), Topic::from_le_bytes(*topic));
        let letter = Letter { bytes: bytes.to_vec(), files: files.collect() };
        self.letters.entry(key).or_default().push_back(letter);
        Ok(())
    }

    /// The oldest message of that sender and topic.
    pub fn take(&mut self, from: Rank, topic: Topic) -> Option<Letter> {
        let queue = self.letters.get_mut(&(from, topic))?;
        let letter = queue.pop_front();
        if queue.is_empty() {
            self.letters.remove(&(from, topic));
        }
        letter
    }
}
