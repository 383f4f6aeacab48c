//! The tables of one algorithm for a run of roots, and its row of the C++ array `PLANS`.

mod compress;
mod links;
mod progression;
mod rows;
mod symmetry;

use hcclang_ir::{ClusterShape, Interrupt, Rank, Transfer, counted, parallel_map};
use minijinja::Value;
use serde::Serialize;

use super::operator::{InPlaceMode, OperatorPlan, most_blocks};
use super::signature::Signature;
use crate::error::{Error, refuse};
use compress::TableCompressor;
pub use compress::TableRow;
use rows::Moduli;
pub use rows::{FlagRouter, RowBuilder, RowOp, SCRATCH, row};

/// The rows of all tables of steps together. A C++ compiler takes about a minute for so many.
const MAX_ROWS: usize = 400_000;

/// Takes one rank's steps.
pub type RowSink<'a> = &'a mut dyn FnMut(Rank, &[TableRow]);

/// What differs between the engines' tables.
pub struct EngineRows {
    pub route_flag: FlagRouter,
    /// Writes every rank's steps.
    pub steps: fn(&OperatorPlan, &RowBuilder, RowSink, &Interrupt) -> Result<(), Error>,
    /// A bit for each layer on which the Plan may not run over RoCE.
    pub layers_off_roce: fn(&OperatorPlan, &RowBuilder, &Interrupt) -> Result<u32, Error>,
    /// Whether a reduction is made in the engine's own buffers.
    pub reduces_on_chip: fn(&Transfer) -> bool,
}

#[derive(Debug, Hash, Serialize)]
pub struct PlanTables {
    /// In quotes and on one line, as is all that came from the user.
    pub name: String,
    pub title: String,
    steps: String,
    cells: String,
    links: String,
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
    rank_order: bool,
    one_tree: bool,
    /// A bit for each layer that it names, and for each of those that may be RoCE.
    layers: u32,
    roce_layers: u32,
    pub doubles_channels: bool,
    /// Further values, for the engine's own templates.
    pub extra: Value,
}

/// A bit for each layer.
pub fn layer_bits(layers: impl Iterator<Item = u8>) -> u32 {
    layers.fold(0, |bits, layer| bits | 1u32.unbounded_shl(layer.into()))
}

/// The tables of each run of Plans that [share](OperatorPlan::shares_tables_with) them. The roots
/// are compressed on all cores.
pub fn build_tables(
    plans: &[OperatorPlan],
    engine: &EngineRows,
    interrupt: &Interrupt,
) -> Result<Vec<PlanTables>, Error> {
    let mut by_root =
        parallel_map(plans, |one| OpenTables::new(one, engine, interrupt)).into_iter();
    let (mut all, mut rows) = (Vec::new(), 0);
    for roots in plans.chunk_by(OperatorPlan::shares_tables_with) {
        let open = by_root.by_ref().take(roots.len()).reduce(|all, next| Ok(all?.merge(next?)));
        let open = open.expect("a run has a Plan")?;
        let (tables, step_rows) = PlanTables::new(roots, open, engine, interrupt)?;
        let mut one_tree = true;
        for one in roots {
            one_tree = one_tree && super::invariance::has_one_tree(one, plans, interrupt)?;
        }
        all.push(PlanTables { one_tree, ..tables });
        rows += step_rows;
    }
    if rows > MAX_ROWS {
        return refuse(format!(
            "the tables would have {rows} rows, and the limit is {MAX_ROWS}; use fewer ranks, one root, or an algorithm with fewer transfers"
        ));
    }
    Ok(all)
}

/// The tables of one or more roots, to which further roots can be added.
struct OpenTables {
    cells: TableCompressor<Moduli>,
    steps: TableCompressor<Moduli>,
    links: TableCompressor<Moduli>,
    doubles_channels: bool,
    layers_off_roce: u32,
}

impl OpenTables {
    fn new(one: &OperatorPlan, engine: &EngineRows, interrupt: &Interrupt) -> Result<Self, Error> {
        let plan = one.proved.plan();
        let (ranks, grain, blocks) = (plan.collective.ranks(), plan.grain, most_blocks(plan));
        let [mut cells, mut steps, mut links] =
            [Moduli { ranks, grain, blocks }; 3].map(TableCompressor::new);
        let pairwise = *one.signature == Signature::ALL_TO_ALL_V;
        let builder = RowBuilder::new(
            plan,
            one.proved.symmetric(),
            one.in_place,
            pairwise,
            engine.route_flag,
        );
        (engine.steps)(one, &builder, &mut |rank, rows| steps.add_rank(rank, rows), interrupt)?;
        for (rank, rows) in builder.listed().zip(links::links(&builder)) {
            interrupt.poll()?;
            links.add_rank(rank, &rows);
            cells.add_rank(rank, &builder.cells(rank));
        }
        for table in [&mut cells, &mut steps, &mut links] {
            table.end_root(one.root(), interrupt)?;
        }
        let layers_off_roce = (engine.layers_off_roce)(one, &builder, interrupt)?;
        let doubles_channels = builder.doubles_channels();
        Ok(Self { cells, steps, links, doubles_channels, layers_off_roce })
    }

    fn merge(mut self, next: Self) -> Self {
        self.cells.append(next.cells);
        self.steps.append(next.steps);
        self.links.append(next.links);
        self.doubles_channels |= next.doubles_channels;
        self.layers_off_roce |= next.layers_off_roce;
        self
    }
}

impl PlanTables {
    /// The tables, and the number of rows in that of the steps.
    fn new(
        roots: &[OperatorPlan],
        open: OpenTables,
        engine: &EngineRows,
        interrupt: &Interrupt,
    ) -> Result<(Self, usize), Error> {
        let (first, last) = (&roots[0], &roots[roots.len() - 1]);
        let (plan, scope) = (first.proved.plan(), first.scope);
        let (ranks, grain, blocks) = (plan.collective.ranks(), plan.grain, most_blocks(plan));
        let transfers = || roots.iter().flat_map(|one| one.proved.transfers());
        let named = layer_bits(transfers().filter_map(|(_, transfer)| transfer.layer));
        let reductions = || transfers().filter(|(_, transfer)| transfer.sources.len() > 1);
        let reduces = if reductions().any(|(_, sum)| (engine.reduces_on_chip)(sum)) {
            "ON_CHIP"
        } else if reductions().any(|(rank, sum)| sum.places().all(|place| place.rank == rank)) {
            "LOCALLY"
        } else {
            reductions().next().map_or("NOWHERE", |_| "REMOTELY")
        };
        let staged = roots.iter().any(|one| one.in_place == InPlaceMode::Staged);
        let widest = transfers().map(|(_, transfer)| transfer.piece.width()).max().unwrap_or(0);
        // The staged input is a piece too, though the round size does not limit it.
        let transfer_bytes = plan.target.transfer_bytes.unwrap_or(u64::MAX);
        let staged_share =
            (u128::from(transfer_bytes) * u128::from(widest) / u128::from(grain)) as u64;
        let limit = if staged { staged_share.max(plan.target.alignment) } else { transfer_bytes };

        let name = format!("{:.200}", plan.name);
        let name = format!("{name:?}");
        let serves = match (plan.collective.root(), last.root() - first.root() + 1) {
            (None, _) => String::new(),
            (Some(root), 1) => format!(", root {root}"),
            (_, count) if count == ranks => ", any root".to_owned(),
            (Some(first), count) => format!(", roots {first} to {}", first + count - 1),
        };
        let placement = match first.in_place {
            InPlaceMode::Never => "out of place only",
            _ if staged => "in place too, through scratch",
            _ => "in place too",
        };
        let (kind, members) = (plan.collective.kind(), counted(ranks, "rank"));
        let literal = |bytes: u64| match bytes {
            u64::MAX => "UINT64_MAX".to_owned(),
            _ => format!("{bytes}{}", if bytes >> 63 > 0 { "u" } else { "" }),
        };
        let (steps, step_rows) = open.steps.finish(interrupt)?;
        let [axes, stripes] = [symmetry::axis_rows, symmetry::stripe_rows]
            .map(|rows| first.proved.symmetric().map(rows).unwrap_or_default());
        let tables = Self {
            title: format!("{name}: {kind} on {members}{serves}; {scope}; {placement}"),
            name,
            steps: format!("{axes}{stripes}{steps}"),
            cells: axes.clone() + &open.cells.finish(interrupt)?.0,
            links: axes + &open.links.finish(interrupt)?.0,
            command: first.signature.command,
            ranks,
            cluster: scope.cluster.as_ref().map(ClusterShape::shape).unwrap_or_default(),
            first_root: first.root(),
            last_root: last.root(),
            least_bytes: literal(*scope.bytes.start()),
            most_bytes: literal(*scope.bytes.end()),
            blocks,
            grain,
            widest,
            piece_bytes: scope.round_bytes.unwrap_or(limit).min(limit),
            reduces,
            in_place: first.in_place != InPlaceMode::Never,
            rank_order: roots.iter().all(|one| one.proved.report().rank_order),
            one_tree: false,
            layers: named,
            roce_layers: named & !open.layers_off_roce,
            doubles_channels: open.doubles_channels,
            extra: Value::UNDEFINED,
        };
        Ok((tables, step_rows))
    }
}
