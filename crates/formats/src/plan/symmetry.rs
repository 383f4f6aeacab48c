//! The record of a Plan's symmetry, in both directions.

use hcclang_ir::{
    Axis, Plan, SliceRotation, SlotRotation, Stripe, SymmetricPlan, Symmetry, limits,
};

use super::field::Text;
use super::notation::{parse_fraction, push_fraction, push_number};
use super::records::{AxisRecord, SlotRecord, StripeRecord, SymmetryRecord};
use super::syntax::Syntax;
use super::write::push_spaced;
use crate::file::{quoted, whole_number};

/// Collects the records inside a `symmetry`.
#[derive(Default)]
pub struct SymmetryBuilder {
    axes: Vec<Axis>,
    stripes: Vec<Stripe>,
}

impl SymmetryBuilder {
    pub fn axis(&mut self, record: &AxisRecord) -> Result<(), String> {
        record.id.check_id("axis", self.axes.len())?;
        let stride = record.stride.required_number("stride")?;
        self.axes.push(Axis { stride, length: record.length.required_number("length")? });
        Ok(())
    }

    pub fn stripe(&mut self, record: &StripeRecord) -> Result<(), String> {
        self.stripes.push(Stripe {
            start: record.start.required_number("start")?,
            end: record.end.required_number("end")?,
            strides: whole_numbers("strides", record.strides.required("strides")?)?.into(),
            reversed: axis_bits("reversed", &record.reversed)?,
        });
        Ok(())
    }

    /// Whether the slices fit the axes is left to the checker.
    pub fn finish(
        self,
        record: &SymmetryRecord,
        ranks: u32,
    ) -> Result<(Symmetry, SliceRotation), String> {
        let symmetry = Symmetry::new(ranks, &self.axes).map_err(|error| error.to_string())?;
        let parts = record.parts.number("parts")?.unwrap_or(1);
        Ok((symmetry, SliceRotation { parts, stripes: self.stripes }))
    }
}

pub fn whole_numbers(key: &str, text: &str) -> Result<Vec<u64>, String> {
    let refuse = |word| format!("`{key}` must hold whole numbers, not {}", quoted(word));
    text.split_whitespace().map(|word| whole_number(word).ok_or_else(|| refuse(word))).collect()
}

/// A bit for each axis that a field lists.
fn axis_bits(key: &str, field: &Text) -> Result<u32, String> {
    let most = limits::RANKS.ilog2();
    whole_numbers(key, field.text().unwrap_or_default())?.into_iter().try_fold(0, |bits, axis| {
        (axis < most.into())
            .then(|| bits | 1 << axis)
            .ok_or_else(|| format!("`{key}` names axis {axis}, and there are at most {most}"))
    })
}

pub fn slot_rotation(record: &SlotRecord, grain: u64) -> Result<SlotRotation, String> {
    let tenant = record.tenant.text().map_or(Ok(0), |text| parse_fraction(text, grain))?;
    Ok(SlotRotation { tenant, blocks: axis_bits("axes", &record.axes)? })
}

fn write_axis_bits(to: &mut impl Syntax, key: &'static str, bits: u32) {
    if bits != 0 {
        let axes = (0..u32::BITS).filter(|axis| bits >> axis & 1 == 1);
        to.string(key, |out| push_spaced(out, axes, push_number));
    }
}

pub fn write_slot_rotation(to: &mut impl Syntax, plan: &Plan, rotation: SlotRotation) {
    if rotation.tenant > 0 {
        to.string("tenant", |out| push_fraction(out, plan, rotation.tenant));
    }
    write_axis_bits(to, "axes", rotation.blocks);
}

pub fn write_symmetry(
    to: &mut impl Syntax,
    SymmetricPlan { symmetry, slices, .. }: &SymmetricPlan,
) {
    to.open_only("symmetry");
    to.number("parts", slices.parts);
    to.open_list("axes");
    for (id, axis) in symmetry.axes().iter().enumerate() {
        to.open("axis");
        to.number("id", id);
        to.number("stride", axis.stride);
        to.number("length", axis.length);
        to.close("axis");
    }
    to.close_list();
    if !slices.stripes.is_empty() {
        to.open_list("stripes");
        for stripe in &slices.stripes {
            to.open("stripe");
            to.number("start", stripe.start);
            to.number("end", stripe.end);
            to.string("strides", |out| {
                push_spaced(out, stripe.strides.iter().copied(), push_number)
            });
            write_axis_bits(to, "reversed", stripe.reversed);
            to.close("stripe");
        }
        to.close_list();
    }
    to.close("symmetry");
}
