//! Two pieces of work at once.

use std::panic::resume_unwind;

/// Runs `aside` on a thread of its own while `here` runs on this one.
///
/// There is no pool, as its threads would be missing in a Python process that has forked.
pub fn both<A: Send, H>(aside: impl FnOnce() -> A + Send, here: impl FnOnce() -> H) -> (A, H) {
    std::thread::scope(|scope| {
        let aside = scope.spawn(aside);
        let here = here();
        (aside.join().unwrap_or_else(|panic| resume_unwind(panic)), here)
    })
}
