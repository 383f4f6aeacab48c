//! How shifts move ranges of a block, against moving each unit by itself.

use fastrand::Rng;
use hcclang_ir::{Axis, Shift, SliceRotation, Stripe, Symmetry};

/// The image of one part, by taking its number apart into digits.
fn image(symmetry: &Symmetry, slices: &SliceRotation, shift: Shift, part: u64) -> u64 {
    let Some(stripe) = slices.stripes.iter().find(|it| (it.start..it.end).contains(&part)) else {
        return part;
    };
    let mut moved = part;
    for (index, (axis, &stride)) in symmetry.axes().iter().zip(&stripe.strides).enumerate() {
        let length = u64::from(axis.length);
        let mut owners = Vec::from_iter(0..length);
        if stripe.reversed >> index & 1 == 1 {
            owners.sort_by_key(|owner| owner.reverse_bits());
        }
        let Some(digit) = (part - stripe.start).checked_div(stride).map(|it| it % length) else {
            continue;
        };
        let owner = (owners[digit as usize] + u64::from(axis.digit(shift.0))) % length;
        moved += owners.iter().position(|&it| it == owner).unwrap() as u64 * stride;
        moved -= digit * stride;
    }
    moved
}

#[test]
fn a_rigid_range_goes_where_its_units_go() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let [low, high] = [(); 2].map(|()| [2, 3, 4, 8][rng.usize(..4)]);
        let axes = [Axis { stride: 1, length: low }, Axis { stride: low, length: high }];
        let symmetry = Symmetry::new(low * high, &axes).unwrap();
        let strides = [[1, low.into()], [high.into(), 1], [0, 1], [1, 0]][rng.usize(..4)];
        let reversed = u32::from(low != 3 && rng.bool()) + 2 * u32::from(high != 3 && rng.bool());
        let end = 1 + u64::from(low * high);
        let stripe = Stripe { start: 1, end, strides: strides[..].into(), reversed };
        let (slices, grain) = (SliceRotation { parts: end + 1, stripes: vec![stripe] }, end + 1);
        slices.validate(&symmetry, grain).unwrap();
        for _ in 0..40 {
            let from = rng.u64(..grain);
            let to = rng.u64(from + 1..=grain);
            let ranges = Vec::from_iter(slices.rigid_ranges(&symmetry, grain, from, to));
            assert!(ranges.iter().cloned().flatten().eq(from..to));
            let whole = slices.is_rigid(&symmetry, grain, from, to).then_some(from..to);
            for range in ranges.into_iter().chain(whole) {
                let shift = Shift(rng.u32(..low * high));
                let mut units =
                    Vec::from_iter(range.clone().map(|it| image(&symmetry, &slices, shift, it)));
                units.sort_unstable();
                let start = slices.apply(&symmetry, shift, grain, range.start, range.end);
                assert!(
                    units.into_iter().eq(start..start + range.end - range.start),
                    "seed {seed}"
                );
            }
        }
    }
}
