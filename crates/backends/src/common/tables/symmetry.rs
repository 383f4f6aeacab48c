//! The rows by which generated code shifts a representative's list for its own rank.
//! `common/templates/op_host/symmetry.inc` is the reader.

use hcclang_ir::{Axis, SymmetricPlan};

/// The rows that head a table of ranks and peers.
pub fn axis_rows(plan: &SymmetricPlan) -> String {
    let ranks = plan.symmetry.ranks();
    let row =
        |Axis { stride, length }: &Axis| format!("    {{AXIS, {stride}, {length}, {ranks}}},\n");
    plan.symmetry.axes().iter().map(row).collect()
}

/// The further rows that head a table of transfers: one for each axis that moves a stripe.
pub fn stripe_rows(plan: &SymmetricPlan) -> String {
    let scale = plan.base.grain / plan.slices.parts;
    let rows = plan.slices.stripes.iter().flat_map(|stripe| {
        let moving = stripe.strides.iter().enumerate().filter(|(_, stride)| **stride > 0);
        moving.map(move |(axis, &stride)| {
            let [start, end, step] = [stripe.start, stripe.end, stride].map(|parts| parts * scale);
            format!(
                "    {{STRIPE, {start}, {end}, {axis}, {step}, {}}},\n",
                stripe.reversed >> axis & 1
            )
        })
    });
    rows.collect()
}
