//! What all engines share. Nothing here knows which engine it works for.

pub mod cluster;
mod exports;
mod invariance;
pub mod operator;
pub mod proof;
pub mod render;
pub mod signature;
mod symbol;
pub mod tables;
pub mod templates;
