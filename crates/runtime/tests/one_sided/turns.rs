//! The two forms of the ordering rules must agree: what lands with a request, and its turn.

use hcclang_runtime::one_sided::rules::{InFlight, Request};
use hcclang_runtime::one_sided::{Config, Order};

#[derive(Clone, Copy)]
struct Numbered {
    index: usize,
    config: Config,
    fetches: bool,
}

impl Request for Numbered {
    fn config(&self) -> Config {
        self.config
    }

    fn fetches(&self) -> bool {
        self.fetches
    }

    fn blocks(&self) -> usize {
        1
    }
}

#[test]
fn a_turn_names_just_the_requests_that_must_land_first() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let (mut queue, count) = (InFlight::new(random.u8(..8) == 0), random.usize(1..10));
        let turns = Vec::from_iter((0..count).map(|index| {
            let order = [Order::None, Order::Relaxed, Order::Strong][random.usize(..3)];
            let config = Config { order, fence: random.bool(), ..Config::DEFAULT };
            queue.push(Numbered { index, config, fetches: random.u8(..4) == 0 })
        }));
        let chosen = (0..count).map(|index| index == count - 1).collect();
        let mut landed = Vec::from_iter(queue.take(chosen, &mut random).iter().map(|it| it.index));
        assert_eq!(landed.pop(), Some(count - 1));
        landed.sort_unstable();
        let after = turns[count - 1].after;
        let is_named = |&index: &usize| {
            (0..4).any(|class| turns[index].classes[class] && turns[index].number <= after[class])
        };
        assert_eq!(landed, Vec::from_iter((0..count).filter(is_named)));
    }
}
