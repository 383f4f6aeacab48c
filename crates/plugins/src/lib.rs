//! Algorithm plugins, as one rank has them.
//!
//! [`Settings`] say what to [`load`], and a [`Plugin`] is a library or a Bundle that passed the
//! checks of its path. A library's code runs only in [helper](helper) processes, which speak the
//! [`wire`] protocol; their end is in the toolkit's library. What an executor makes is a
//! [`Product`]: plain data, which any rank can [prove](Product::prove).
//!
//! Every failure is a cause in words. What to do about it is the communicator's business.
#![allow(rustdoc::private_intra_doc_links)]

mod bundle;
mod helper;
mod library;
mod loading;
mod preference;
mod product;
mod settings;
mod site;
mod support;
mod topologies;
pub mod trust;
mod watch;
pub mod wire;

pub use bundle::Bundled;
pub use library::Library;
pub use loading::{Body, Loaded, Plugin, load};
pub use preference::{Families, Preference};
pub use product::{Product, Proof, tell};
pub use settings::{Environment, Policy, Settings};
pub use site::Site;
pub use watch::Watch;

/// Why something cannot be used, in words that follow its name.
pub type Cause = String;

/// The score of a Bundle, and of an algorithm that a selector in HCCL's format picks.
const DEFAULT_SCORE: i32 = 100;

/// A hash that all ranks of one build compute alike.
pub fn digest(value: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
