//! MSCCL XML import.

use hcclang_ir::Rank;

use crate::xml::{Element, Reader};
use crate::{Loaded, ReadError};

pub fn import(_: Reader, top: &Element, _: Rank) -> Result<Loaded, ReadError> {
    Err(top.error("MSCCL XML import is not supported"))
}
