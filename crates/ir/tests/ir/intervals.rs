//! `IntervalMap` against a plain array.

use std::ops::Range;

use fastrand::Rng;
use hcclang_ir::IntervalMap;

const POSITIONS: u64 = 40;

/// The value at each position of `range`, which the cells must tile in order.
fn spread(range: &Range<u64>, cells: impl IntoIterator<Item = (Range<u64>, u32)>) -> Vec<u32> {
    let mut values = Vec::new();
    for (cell, value) in cells {
        assert!(!cell.is_empty());
        assert_eq!(cell.start, range.start + values.len() as u64);
        values.extend(cell.map(|_| value));
    }
    values
}

#[test]
fn it_behaves_as_an_array() {
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let base = [0, u64::MAX - POSITIONS][rng.usize(..2)];
        let (mut map, mut array) = (IntervalMap::new(7), [7_u32; POSITIONS as usize]);
        for _ in 0..50 {
            let start = rng.u64(..=POSITIONS);
            let longest = [3, POSITIONS][rng.usize(..2)];
            let end = POSITIONS.min(start + rng.u64(..=longest));
            let (range, model) =
                (base + start..base + end, &mut array[start as usize..end as usize]);
            let (before, new, mut seen) = (model.to_vec(), rng.u32(..4), Vec::new());
            match rng.u8(..3) {
                0 => {
                    let change = |value: &mut u32| *value = value.wrapping_mul(5).wrapping_add(new);
                    map.update(range.clone(), |cell, value| {
                        seen.push((cell, *value));
                        change(value);
                    });
                    model.iter_mut().for_each(change);
                }
                1 => {
                    map.replace(range.clone(), new, |cell, &value| seen.push((cell, value)));
                    model.fill(new);
                    assert_eq!(map.get(range.clone()).count(), model.len().min(1), "seed {seed}");
                }
                _ => seen.extend(map.get(range.clone()).map(|(cell, &value)| (cell, value))),
            }
            assert_eq!(spread(&range, seen), before, "seed {seed}");
            let all = base..base + POSITIONS;
            assert_eq!(
                spread(&all, map.get(all.clone()).map(|(cell, &v)| (cell, v))),
                array,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn equal_neighbours_stay_apart() {
    let mut map = IntervalMap::new(0);
    map.update(0..4, |_, value| *value = 1);
    map.update(4..9, |_, value| *value = 1);
    assert_eq!(Vec::from_iter(map.get(0..u64::MAX)), [(0..4, &1), (4..9, &1), (9..u64::MAX, &0)]);
}
