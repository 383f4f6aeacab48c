//! The control channel: messages, and between ranks of one host regions too.

use std::fmt::Display;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use hcclang_ir::Rank;

use super::Group;
use super::mailbox::{Letter, MAX_BYTES, MAX_FILES, Topic, Undelivered};
use crate::{Error, Loss, Region};

/// Keeps conversations apart, so that each may run on a thread of its own.
#[derive(Debug, Clone, Copy)]
pub enum Space {
    Joining,
    Pairs,
    Everyone,
    Executor,
}

impl Space {
    pub(super) fn topic(self, tag: u32) -> Topic {
        (self as u64) << 32 | u64::from(tag)
    }
}

/// Bytes and regions from one rank.
type Message = (Vec<u8>, Vec<Region>);

impl Group {
    /// Sends a peer a message and, if it is on this host, regions that this rank made. It does not
    /// wait for the peer.
    pub fn send(
        &self,
        peer: Rank,
        tag: u32,
        bytes: &[u8],
        regions: &[&Region],
    ) -> Result<(), Error> {
        self.require_rank(peer)?;
        if !regions.is_empty() && self.network_to(peer).is_some() {
            return Err(Error::Usage(format!(
                "rank {peer} is on another host, and can map no region"
            )));
        }
        self.post_packed([peer], Space::Pairs.topic(tag), bytes, regions)
    }

    /// The oldest message of that peer with that tag, and its regions, mapped here.
    pub fn receive(&self, peer: Rank, tag: u32) -> Result<(Vec<u8>, Vec<Region>), Error> {
        self.require_rank(peer)?;
        let what = format_args!("control message {tag}");
        let mut letters = self.await_letters(&[peer], Space::Pairs.topic(tag), what)?;
        unpack(letters.remove(0))
    }

    /// A message with that tag from any of these ranks, if one has come. Fails if none can come,
    /// because they are gone or the job is over.
    pub fn try_receive(&self, from: &[Rank], tag: u32) -> Result<Option<(Rank, Vec<u8>)>, Error> {
        from.iter().try_for_each(|&peer| self.require_rank(peer))?;
        // Found before the look at the mailbox, since a rank may send and then end.
        let gone = Option::<Vec<_>>::from_iter(from.iter().map(|&it| Some((it, self.fate(it)?))));
        let loss = self.first_loss();
        let mut inbox = self.mailbox.collect()?;
        let topic = Space::Pairs.topic(tag);
        if let Some((peer, it)) = from.iter().find_map(|&it| Some((it, inbox.take(it, topic)?))) {
            return Ok(Some((peer, unpack(it)?.0)));
        }
        let gone = gone.and_then(|gone| gone.first().copied());
        loss.or_else(|| gone.map(|(rank, how)| self.lose(rank, how))).map_or(Ok(None), Err)
    }

    /// Sleeps until a message may have come, and 10 ms at most.
    pub fn await_mail(&self) {
        self.mailbox.pause();
    }

    /// Every rank's bytes, in rank order. All ranks call it or a barrier in one order, and
    /// all fail if their tags differ.
    pub fn all_gather(&self, tag: u32, bytes: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        let messages = self.exchange(Space::Everyone, tag, bytes, &[])?;
        Ok(messages.into_iter().map(|message| message.0).collect())
    }

    /// Returns when all ranks have called it.
    pub fn barrier(&self, tag: u32) -> Result<(), Error> {
        self.all_gather(tag, &[]).map(drop)
    }

    /// Every rank's region, mapped here, by rank. Those of other hosts are missing.
    pub(crate) fn share(
        &self,
        space: Space,
        tag: u32,
        region: &Region,
    ) -> Result<Vec<Option<Region>>, Error> {
        let messages = self.exchange(space, tag, &[], &[region])?;
        let only = |(rank, (_, regions)): (Rank, Message)| {
            let refuse =
                || Error::Disagreement(format!("rank {rank} shared no memory at step {tag}"));
            let is_near = self.network_to(rank).is_none();
            is_near.then(|| regions.into_iter().next().ok_or_else(refuse)).transpose()
        };
        (0..).zip(messages).map(only).collect()
    }

    pub(crate) fn exchange(
        &self,
        space: Space,
        tag: u32,
        bytes: &[u8],
        regions: &[&Region],
    ) -> Result<Vec<Message>, Error> {
        let (topic, others) = (space.topic(0), Vec::from_iter(self.others()));
        self.post_packed(self.others(), topic, &[bytes, &tag.to_le_bytes()].concat(), regions)?;
        let letters = self.await_letters(&others, topic, format_args!("control step {tag}"))?;
        let untag = |(&peer, letter)| {
            let (mut bytes, regions) = unpack(letter)?;
            let theirs = bytes.last_chunk().map_or(0, |last| u32::from_le_bytes(*last));
            if theirs != tag {
                let own = self.rank;
                return Err(Error::Disagreement(format!(
                    "rank {own} is at control step {tag}, but rank {peer} at step {theirs}"
                )));
            }
            bytes.truncate(bytes.len().saturating_sub(4));
            Ok((bytes, regions))
        };
        let mut messages = others.iter().zip(letters).map(untag).collect::<Result<Vec<_>, _>>()?;
        let own = (bytes.to_vec(), regions.iter().map(|region| region.view()).collect());
        messages.insert(self.rank as usize, own);
        Ok(messages)
    }

    /// The last byte of a packet says whether the message is in it, or in one more region.
    fn post_packed(
        &self,
        peers: impl IntoIterator<Item = Rank>,
        topic: Topic,
        bytes: &[u8],
        regions: &[&Region],
    ) -> Result<(), Error> {
        if regions.len() >= MAX_FILES {
            let most = MAX_FILES - 1;
            return Err(Error::Usage(format!("a message holds at most {most} regions")));
        }
        let (far, near): (Vec<_>, Vec<_>) =
            peers.into_iter().partition(|&it| self.network_to(it).is_some());
        for (network, peer) in
            self.network.iter().flat_map(|it| far.iter().map(move |&peer| (it, peer)))
        {
            network.fate(peer).map_or(Ok(()), |how| Err(self.lose(peer, how)))?;
            network.post(peer, topic, &[bytes, &[0]]);
        }
        let spilled = (bytes.len() >= MAX_BYTES && !near.is_empty())
            .then(|| Region::new(bytes.len()))
            .transpose()?;
        if let Some(region) = &spilled {
            // SAFETY: the region is new, has this size, and is nobody else's yet.
            unsafe { region.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        let packet = if bytes.len() >= MAX_BYTES { vec![1] } else { [bytes, &[0]].concat() };
        let files = regions.iter().copied().chain(&spilled).map(Region::file);
        let files = files.collect::<Result<Vec<_>, _>>()?;
        near.into_iter().try_for_each(|peer| self.post(peer, topic, &packet, &files))
    }

    pub(super) fn post(
        &self,
        peer: Rank,
        topic: Topic,
        bytes: &[u8],
        files: &[BorrowedFd],
    ) -> Result<(), Error> {
        let since = Instant::now();
        loop {
            match self.peers[peer as usize].address.send((self.rank, topic), bytes, files) {
                Ok(()) => return Ok(()),
                Err(Undelivered::Busy) => drop(self.mailbox.collect()?),
                Err(Undelivered::Gone | Undelivered::Stranger) => {
                    return Err(self.lose(peer, self.fate(peer).unwrap_or(Loss::Died)));
                }
                Err(Undelivered::Failed(errno)) => {
                    return Err(Error::cannot(format_args!("send to rank {peer}"))(errno));
                }
            }
            self.still_patient(since, "room for a control message", || vec![peer])?;
            self.mailbox.pause();
        }
    }

    /// A letter from each of these ranks.
    pub(super) fn await_letters(
        &self,
        from: &[Rank],
        topic: Topic,
        what: impl Display,
    ) -> Result<Vec<Letter>, Error> {
        let since = Instant::now();
        let mut letters = Vec::from_iter(from.iter().map(|_| None));
        // Found before the last look at the mailbox, since a rank may send and then end.
        let (mut gone, mut impatient) = (Vec::new(), Ok(()));
        loop {
            let mut inbox = self.mailbox.collect()?;
            let mut missing = Vec::new();
            for (&rank, letter) in from.iter().zip(&mut letters).filter(|(_, got)| got.is_none()) {
                *letter = inbox.take(rank, topic);
                missing.extend(letter.is_none().then_some(rank));
            }
            drop(inbox);
            if missing.is_empty() {
                return Ok(letters.into_iter().flatten().collect());
            }
            if let Some((rank, how)) = gone.into_iter().find(|(rank, _)| missing.contains(rank)) {
                return Err(self.lose(rank, how));
            }
            impatient?;
            self.mailbox.pause();
            let overdue = missing.iter().filter(|_| since.elapsed() > super::wait::PATROL);
            gone = overdue.filter_map(|&rank| Some((rank, self.fate(rank)?))).collect();
            impatient = self.still_patient(since, &what, || missing);
            if impatient == Err(Error::Interrupted) {
                return Err(Error::Interrupted);
            }
        }
    }

    pub(super) fn require_rank(&self, rank: Rank) -> Result<(), Error> {
        if rank < self.ranks() {
            return Ok(());
        }
        let last = self.ranks() - 1;
        Err(Error::Usage(format!("rank {rank} is out of range; use a rank from 0 to {last}")))
    }
}

fn unpack(Letter { mut bytes, files }: Letter) -> Result<Message, Error> {
    let mut regions = files.iter().map(Region::map).collect::<Result<Vec<_>, _>>()?;
    let is_spilled = bytes.pop() == Some(1);
    if let Some(spilled) = regions.pop_if(|_| is_spilled) {
        // SAFETY: the sender filled the region before it sent it, and never writes it again.
        bytes = unsafe { std::slice::from_raw_parts(spilled.as_ptr(), spilled.len()) }.to_vec();
    }
    Ok((bytes, regions))
}
