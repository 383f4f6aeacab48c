//! The passes for HCCL's AICPU engine.

pub mod channels;
pub mod layers;
pub mod notifies;
pub mod ready;
mod signals;
mod subgroup;
mod timeline;
pub mod unpack;
