//! One algorithm for a run of roots: its tables, and its row of the C++ array `PLANS`.

use hcclang_ir::{Cluster, Interrupt, Plan, Rank, Side, ccu, counted};
use serde::Serialize;

use crate::Error;
use crate::operator::{Prepared, unsuited};
use crate::placement::InPlace;
use crate::rows::{Lowering, Moduli};
use crate::signature::Signature;
use crate::table::{Row, Table};

#[derive(Debug, Serialize)]
pub struct Family {
    /// In quotes and on one line, as is all that came from the user.
    pub name: String,
    pub title: String,
    pub steps: String,
    cells: String,
    command: &'static str,
    ranks: u32,
    cluster: String,
    first_root: Rank,
    last_root: Rank,
    least_bytes: String,
    most_bytes: String,
    blocks: u32,
    grain: u64,
    widest: u64,
    piece_bytes: u64,
    reduces: &'static str,
    in_place: bool,
    pub doubles_channels: bool,
    /// On a CCU, which of the sets of Plans that can share their channels it is in.
    pub wiring: usize,
}

fn root(one: &Prepared) -> Rank {
    one.proved.plan().collective.root().unwrap_or(0)
}

/// The most blocks in any user buffer.
pub fn most_blocks(plan: &Plan) -> u32 {
    let collective = &plan.collective;
    let both = |rank| [Side::Input, Side::Output].map(|side| collective.blocks(rank, side));
    (0..collective.ranks()).flat_map(both).fold(1, u32::max)
}

impl Family {
    /// Whether two Plans can share tables.
    pub fn continues(last: &Prepared, next: &Prepared) -> bool {
        let (a, b) = (last.proved.plan(), next.proved.plan());
        root(last) + 1 == root(next)
            && (last.signature, last.scope) == (next.signature, next.scope)
            && (&a.name, a.grain, a.ranks.len()) == (&b.name, b.grain, b.ranks.len())
    }

    pub fn new(
        roots: &[Prepared],
        rows: fn(&Lowering, Rank) -> Option<Vec<Row>>,
        interrupt: &Interrupt,
    ) -> Result<Self, Error> {
        let (first, last) = (&roots[0], &roots[roots.len() - 1]);
        let (plan, scope) = (first.proved.plan(), first.scope);
        let (ranks, grain, blocks) = (plan.collective.ranks(), plan.grain, most_blocks(plan));
        let moduli = Moduli { ranks, grain, blocks };
        let (mut cells, mut steps) = (Table::new(moduli), Table::new(moduli));
        let mut doubles_channels = false;
        for one in roots {
            let plan = one.proved.plan();
            let lowering =
                Lowering::new(plan, one.in_place, *one.signature == Signature::ALL_TO_ALL_V);
            doubles_channels |= lowering.doubles_channels();
            for rank in 0..ranks {
                interrupt.poll()?;
                cells.add_rank(rank, &lowering.cells(rank));
                steps.add_rank(
                    rank,
                    &rows(&lowering, rank).ok_or_else(|| unsuited(plan, plan.target))?,
                );
            }
            cells.end_root(root(one), interrupt)?;
            steps.end_root(root(one), interrupt)?;
        }

        let transfers = || roots.iter().flat_map(|one| one.proved.plan().transfers());
        let reductions = || transfers().filter(|(_, transfer)| transfer.sources.len() > 1);
        let reduces = if plan.target.dies && reductions().any(|(_, sum)| ccu::is_fold(sum)) {
            "ON_CHIP"
        } else if reductions().any(|(rank, sum)| sum.places().all(|place| place.rank == rank)) {
            "LOCALLY"
        } else {
            reductions().next().map_or("NOWHERE", |_| "REMOTELY")
        };
        let staged = roots.iter().any(|one| one.in_place == InPlace::Staged);
        let widest = transfers().map(|(_, transfer)| transfer.piece.width()).max().unwrap_or(0);
        // The staged input is a piece too, though not one that a round size is about.
        let transfer_bytes = plan.target.transfer_bytes.unwrap_or(u64::MAX);
        let staged_share =
            (u128::from(transfer_bytes) * u128::from(widest) / u128::from(grain)) as u64;
        let limit = if staged { staged_share.max(plan.target.alignment) } else { transfer_bytes };

        let name = format!("{:.200}", plan.name);
        let name = format!("{name:?}");
        let serves = match (plan.collective.root(), root(last) - root(first) + 1) {
            (None, _) => String::new(),
            (Some(root), 1) => format!(", root {root}"),
            (_, count) if count == ranks => ", any root".to_owned(),
            (Some(first), count) => format!(", roots {first} to {}", first + count - 1),
        };
        let placement = match first.in_place {
            InPlace::Never => "out of place only",
            _ if staged => "in place too, through scratch",
            _ => "in place too",
        };
        let (kind, members) = (plan.collective.kind(), counted(ranks, "rank"));
        let literal = |bytes: u64| match bytes {
            u64::MAX => "UINT64_MAX".to_owned(),
            _ => format!("{bytes}{}", if bytes >> 63 > 0 { "u" } else { "" }),
        };
        Ok(Self {
            title: format!("{name}: {kind} on {members}{serves}; {scope}; {placement}"),
            name,
            steps: steps.finish(interrupt)?,
            cells: cells.finish(interrupt)?,
            command: first.signature.command,
            ranks,
            cluster: scope.cluster.as_ref().map(Cluster::shape).unwrap_or_default(),
            first_root: root(first),
            last_root: root(last),
            least_bytes: literal(*scope.bytes.start()),
            most_bytes: literal(*scope.bytes.end()),
            blocks,
            grain,
            widest,
            piece_bytes: scope.round_bytes.unwrap_or(limit).min(limit),
            reduces,
            in_place: first.in_place != InPlace::Never,
            doubles_channels,
            wiring: 0,
        })
    }
}
