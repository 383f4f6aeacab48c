//! The requests of one queue that are posted, but not committed.

use super::Request;

/// They wait for the queue's head to pass them, and then for its doorbell.
#[derive(Debug)]
pub struct Staging<R> {
    deferred: Vec<R>,
    blocks: usize,
    /// How many of them the head has been advanced over.
    advanced: usize,
}

impl<R> Default for Staging<R> {
    fn default() -> Self {
        Self { deferred: Vec::new(), blocks: 0, advanced: 0 }
    }
}

impl<R: Request> Staging<R> {
    /// Whether all requests are committed.
    pub fn is_empty(&self) -> bool {
        self.deferred.is_empty()
    }

    /// Adds a request, or says why a queue of this depth has no room for it.
    pub fn push(&mut self, request: R, depth: usize) -> Result<(), String> {
        let blocks = self.blocks + request.blocks();
        if blocks > depth {
            return Err(format!("{blocks} uncommitted blocks overflow a queue of {depth}"));
        }
        self.blocks = blocks;
        self.deferred.push(request);
        Ok(())
    }

    /// Moves the head on, or says why no request ends there.
    pub fn advance(&mut self, blocks: usize) -> Result<(), String> {
        let (mut end, mut passed) = (self.advanced, 0);
        while passed < blocks && end < self.deferred.len() {
            passed += self.deferred[end].blocks();
            end += 1;
        }
        if passed != blocks {
            return Err(format!("the deferred requests end after {passed} blocks, not {blocks}"));
        }
        self.advanced = end;
        Ok(())
    }

    /// Moves the head past all requests.
    pub fn advance_all(&mut self) {
        self.advanced = self.deferred.len();
    }

    /// Commits the requests that the head has passed.
    pub fn ring(&mut self) -> impl Iterator<Item = R> {
        let passed = ..std::mem::take(&mut self.advanced);
        self.blocks -= self.deferred[passed].iter().map(R::blocks).sum::<usize>();
        self.deferred.drain(passed)
    }

    /// The requests for which a drain would wait in vain.
    pub fn awaited(&self) -> impl Iterator<Item = &R> {
        self.deferred.iter().filter(|request| request.config().cqe)
    }
}
