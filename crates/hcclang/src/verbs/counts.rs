//! `counts`.

use std::fmt;

use fastrand::Rng;
use hcclang_ir::{Interrupt, Interrupted, Rank, group_digits};
use serde::Serialize;

use crate::error::{Result, refuse};
use crate::options::{CountsOption, Options, writable};
use crate::text::{as_warnings, counted, listed};

/// The most counts in all samples, and the most times that a token picks an expert.
const MAX_COUNTS: u128 = 1 << 24;
const MAX_PICKS: u128 = 1 << 30;

/// At this exponent of Zipf's law, the hottest ranks take all that they can.
const STEEPEST: f64 = 48.0;

/// How the tokens of a mixture-of-experts layer go to its experts.
///
/// Write `ExpertRouting { skew: 4.0, ..ExpertRouting::new(tokens, experts, top_k) }`, as later
/// releases add fields.
#[derive(Debug, Clone, PartialEq)]
pub struct ExpertRouting {
    /// On each rank.
    pub tokens: u64,
    /// On all ranks together. If the ranks do not divide them, the first ranks have one more.
    pub experts: u64,
    /// How many different experts each token goes to.
    pub top_k: u64,
    /// The elements of a token; by default 1.
    pub hidden: u64,
    /// The hottest rank is expected to get this many times the mean; by default 1.
    pub skew: f64,
    /// The hottest ranks, in order. The others get their places at random, anew in each sample.
    pub hot: Vec<Rank>,
    /// How many matrices to draw; by default 1.
    pub samples: u32,
    /// Whether the tokens return from their experts, so that each matrix is transposed.
    pub combine: bool,
}

impl ExpertRouting {
    /// One even dispatch.
    pub fn new(tokens: u64, experts: u64, top_k: u64) -> Self {
        let (hidden, skew, hot, samples) = (1, 1.0, Vec::new(), 1);
        Self { tokens, experts, top_k, hidden, skew, hot, samples, combine: false }
    }

    fn validate(&self, ranks: u32) -> Result<()> {
        let &Self { tokens, experts, top_k, hidden, skew, samples, .. } = self;
        let wholes = [ranks.into(), experts, top_k, hidden, samples.into()];
        let names = ["ranks", "experts", "top_k", "hidden", "samples"];
        if let Some((name, _)) = names.iter().zip(wholes).find(|(_, value)| *value == 0) {
            refuse!("{name} must be 1 or more");
        }
        if top_k > experts {
            refuse!("top_k={top_k}, but there are only {}", counted(experts, "expert"));
        }
        if !(1.0..f64::INFINITY).contains(&skew) {
            refuse!("skew={skew}, but it is the hottest rank's load over the mean, so 1 or more");
        }
        for (nth, rank) in self.hot.iter().enumerate() {
            if u64::from(*rank) >= experts.min(ranks.into()) || self.hot[..nth].contains(rank) {
                refuse!("hot={} must list different ranks that have experts", listed(&self.hot));
            }
        }
        let (senders, picks) =
            (u128::from(ranks) * u128::from(samples), u128::from(tokens) * u128::from(top_k));
        for (what, each, most) in [
            ("ranks x ranks", ranks.into(), MAX_COUNTS),
            ("ranks x tokens x top_k", picks, MAX_PICKS),
        ] {
            if senders.saturating_mul(each) > most {
                refuse!("{what} x samples is above the limit of {}", group_digits(most as u64));
            }
        }
        if (picks * u128::from(ranks)).saturating_mul(hidden.into()) > u64::MAX.into() {
            refuse!("hidden={hidden} is too large, as a rank's elements would not fit 64 bits");
        }
        Ok(())
    }

    /// For each rank, the copies of one token that it is expected to get. They fall by Zipf's law
    /// along `order`, but a rank gets at most one for each of its experts.
    fn loads(&self, order: &[usize], exponent: f64) -> Vec<f64> {
        let ranks = order.len() as u64;
        let experts = |rank: usize| {
            (self.experts / ranks + u64::from((rank as u64) < self.experts % ranks)) as f64
        };
        let weight = |place: usize| experts(order[place]) * (place as f64 + 1.0).powf(-exponent);
        let mut later = vec![0.0; order.len() + 1];
        (0..order.len()).rev().for_each(|place| later[place] = later[place + 1] + weight(place));
        let (mut loads, mut left) = (vec![0.0; order.len()], self.top_k as f64);
        for (place, &rank) in order.iter().enumerate().filter(|&(place, _)| weight(place) > 0.0) {
            loads[rank] = (left * weight(place) / later[place]).min(experts(rank));
            left -= loads[rank];
        }
        loads
    }

    fn skewed_loads(&self, ranks: usize, rng: &mut Rng) -> Result<Vec<f64>> {
        let mut order = Vec::from_iter(0..ranks);
        rng.shuffle(&mut order);
        let place = |rank: usize| self.hot.iter().position(|&hot| hot as usize == rank);
        order.sort_by_key(|&rank| (place(rank).unwrap_or(ranks), rank as u64 >= self.experts));
        let skew_at = |exponent| {
            let hottest = self.loads(&order, exponent).into_iter().fold(0.0, f64::max);
            hottest * ranks as f64 / self.top_k as f64
        };
        let (mut flat, mut steep) = (0.0_f64, STEEPEST);
        let most = (self.experts / ranks as u64).clamp(1, self.top_k) * ranks as u64;
        let most = most as f64 / self.top_k as f64;
        if self.skew > most {
            refuse!(
                "skew={} is out of reach: a token goes to an expert only once, so a rank gets at most {most:.2} times the mean",
                self.skew
            );
        }
        for _ in 0..f64::MANTISSA_DIGITS {
            let middle = flat.midpoint(steep);
            *if skew_at(middle) < self.skew { &mut flat } else { &mut steep } = middle;
        }
        Ok(self.loads(&order, steep))
    }

    /// A row for each sender. Each token's picks lie one apart on a line that the ranks share by
    /// their loads. So each rank gets its expected load, and never more copies than it has experts.
    fn draw(
        &self,
        loads: &[f64],
        rng: &mut Rng,
        interrupt: &Interrupt,
    ) -> Result<Vec<Vec<u64>>, Interrupted> {
        let mut line = Vec::from_iter((0..loads.len()).filter(|&rank| loads[rank] > 0.0));
        let mut rows = vec![vec![0; loads.len()]; loads.len()];
        for row in &mut rows {
            rng.shuffle(&mut line);
            let ends = Vec::from_iter(line.iter().scan(0.0, |end, &rank| {
                *end += loads[rank];
                Some(*end)
            }));
            for _ in 0..self.tokens {
                interrupt.poll()?;
                let first = rng.f64();
                for pick in 0..self.top_k {
                    let place = ends.partition_point(|&end| end <= first + pick as f64);
                    row[line[place.min(line.len() - 1)]] += self.hidden;
                }
            }
        }
        Ok(rows)
    }
}

/// The counts of an MoE layer's All2AllV.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ExpertCounts {
    /// The matrices, in elements. A row is a sender, and a column a receiver.
    pub samples: Vec<Vec<Vec<u64>>>,
    /// For each sample: the rank whose experts got most tokens.
    pub hottest: Vec<Rank>,
    /// For each sample: what that rank got, over the mean.
    pub skews: Vec<f64>,
    /// What the user should know, as the command prints it.
    pub warnings: Vec<String>,
}

impl From<&ExpertCounts> for CountsOption {
    fn from(drawn: &ExpertCounts) -> Self {
        let given = |rows: &Vec<Vec<u64>>| {
            Self::Given(hcclang_formats::BlockCounts {
                lengths: rows.concat(),
                input_displacements: None,
                output_displacements: None,
            })
        };
        Self::Samples(drawn.samples.iter().map(given).collect())
    }
}

/// Draws the counts of an MoE layer's All2AllV for the options' ranks and seed, and writes a counts
/// file to `options.output`. A token is sent once for each of its experts.
pub fn counts(routing: &ExpertRouting, options: &Options) -> Result<ExpertCounts> {
    let Some(ranks) = options.cluster()?.map(|cluster| cluster.ranks()).or(options.ranks) else {
        refuse!("give --ranks N or --topology TOPOLOGY")
    };
    routing.validate(ranks)?;
    options.require_not_inputs(&writable([&options.output])?, None)?;
    let (context, ranks, mut rng) =
        (&options.context, ranks as usize, Rng::with_seed(options.seed));
    let warnings = options.topology.iter().flat_map(|it| as_warnings(it.warnings())).collect();
    let mut drawn =
        ExpertCounts { samples: Vec::new(), hottest: Vec::new(), skews: Vec::new(), warnings };
    for _ in 0..routing.samples {
        let loads = routing.skewed_loads(ranks, &mut rng)?;
        let rows = routing.draw(&loads, &mut rng, context.interrupt())?;
        let column = |rank: usize| Vec::from_iter(rows.iter().map(|row| row[rank]));
        let columns = Vec::from_iter((0..ranks).map(column));
        let received = columns.iter().map(|column| column.iter().sum::<u64>());
        let (most, hottest) = received.zip(0..).max().unwrap_or_default();
        let mean = rows[0].iter().sum::<u64>();
        drawn.hottest.push(hottest);
        drawn.skews.push(if mean > 0 { most as f64 / mean as f64 } else { 1.0 });
        drawn.samples.push(if routing.combine { columns } else { rows });
    }
    if let Some(path) = &options.output {
        let text = hcclang_formats::counts_to_json(&drawn.samples);
        context.write(|| hcclang_files::write_text(path, &text))?;
    }
    Ok(drawn)
}

impl fmt::Display for ExpertCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.warnings.iter().try_for_each(|warning| writeln!(f, "{warning}"))?;
        let (first, samples) = (&self.samples[0], counted(self.samples.len(), "sample"));
        let mean = first.iter().flatten().map(|&count| u128::from(count)).sum::<u128>();
        let mean = group_digits((mean / first.len() as u128) as u64);
        let ranks = counted(first.len(), "rank");
        write!(f, "{samples} of an all2allv on {ranks}, with a mean of {mean} elements a rank")?;
        let mut samples = self.hottest.iter().zip(&self.skews);
        samples.try_for_each(|(rank, skew)| {
            write!(f, "\n  the hottest is rank {rank}, with {skew:.2} times the mean")
        })
    }
}
