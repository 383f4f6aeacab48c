//! The tags and the encoding of a communicator's control messages.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{ApiError, ApiResult, ErrorCode};

pub fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

pub(super) fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("memory takes any message")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> ApiResult<T> {
    postcard::from_bytes(bytes).map_err(|_| {
        ApiError::new(ErrorCode::Internal, "a peer has another version of the toolkit")
    })
}

/// The tags of the control messages.
#[derive(Clone, Copy)]
pub enum ControlTag {
    PeerInfo = 200,
    Channel,
    Window,
    Team,
}
