//! Lets one Plan serve calls in place and out of place.
//!
//! Each rank sees only its own pointers: the root of a Reduce may be in place without the others
//! knowing. So the pointers must not change what ranks exchange, and each rank adapts alone. That
//! is sound on a Target whose peers cannot address user buffers. Both forms are proved.

use hcclang_check::ProvedForm;
use hcclang_ir::{Collective, Interrupt};
use hcclang_transform::placement::{self, with_placement};
use hcclang_transform::symmetric_placement;

use crate::common::operator::InPlaceMode;
use crate::common::proof::{no_form_out_of_place, try_prove, try_prove_symmetric};
use crate::error::Error;

/// The Plan in its form out of place.
pub fn out_of_place(proved: &ProvedForm, interrupt: &Interrupt) -> Result<ProvedForm, Error> {
    let converted = match proved.symmetric() {
        None => placement::to_out_of_place(proved.plan())
            .map(|plan| Ok::<_, Error>(try_prove(plan, interrupt)?.map(ProvedForm::from))),
        Some(plan) => symmetric_placement::to_out_of_place(plan)
            .map(|plan| Ok(try_prove_symmetric(plan, interrupt)?.map(ProvedForm::from))),
    };
    let Some(converted) = converted else { return Ok(proved.clone()) };
    converted?.ok_or_else(|| no_form_out_of_place(proved.plan()))
}

/// What a Plan that is out of place does in a call of `collective`, which is in place, if that is right.
pub fn in_place(
    proved: &ProvedForm,
    collective: Collective,
    interrupt: &Interrupt,
) -> Result<Option<ProvedForm>, Error> {
    Ok(match proved.symmetric() {
        None => {
            try_prove(placement::to_in_place(proved.plan(), collective), interrupt)?.map(Into::into)
        }
        Some(plan) => {
            try_prove_symmetric(symmetric_placement::to_in_place(plan, collective), interrupt)?
                .map(Into::into)
        }
    })
}

/// How a Plan that is out of place serves calls in place, if those are `wanted`.
pub fn in_place_mode(
    proved: &ProvedForm,
    wanted: bool,
    interrupt: &Interrupt,
) -> Result<InPlaceMode, Error> {
    let Some(collective) = with_placement(&proved.plan().collective, true).filter(|_| wanted)
    else {
        return Ok(InPlaceMode::Never);
    };
    let is_direct = in_place(proved, collective, interrupt)?.is_some();
    Ok(if is_direct { InPlaceMode::Direct } else { InPlaceMode::Staged })
}

/// The steps that a call runs. The operator works on a copy of any input that it changes and that the
/// output does not cover.
pub fn as_called(proved: &ProvedForm, interrupt: &Interrupt) -> Result<ProvedForm, Error> {
    let collective = &proved.plan().collective;
    if !collective.in_place() {
        return Ok(proved.clone());
    }
    let shipped = out_of_place(proved, interrupt)?;
    Ok(in_place(&shipped, collective.clone(), interrupt)?.unwrap_or(shipped))
}
