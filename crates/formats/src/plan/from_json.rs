//! Finds the records of a Plan in JSON, whose keys may come in any order.

use hcclang_ir::{Collective, Interrupt, SymmetricPlan};
use serde::Deserialize;

use super::build::PlanBuilder;
use super::collective::CollectiveBuilder;
use super::field::missing;
use super::records::{CollectiveRecord, PlanRecord, VersionRecord};
use super::symmetry::SymmetryBuilder;
use crate::error::ReadError;
use crate::file::InputFile;
use crate::json::{self, Unparsed};
use crate::unknown_keys::UnknownKeys;

pub fn from_json(
    file: InputFile,
    unknown_keys: &UnknownKeys,
    interrupt: &Interrupt,
) -> Result<SymmetricPlan, ReadError> {
    let walk = JsonWalker { file, unknown_keys, interrupt };
    let at_start = |cause| file.error(file.offset_of(file.text.trim_start()), cause);
    json::record::<VersionRecord>(file, file.text, &UnknownKeys::default())?
        .check("JSON")
        .map_err(at_start)?;
    interrupt.poll()?;
    let record: PlanRecord = json::record(file, file.text, unknown_keys)?;
    let collective = record.collective.as_ref().ok_or_else(|| at_start(missing("collective")))?;
    let mut plan = PlanBuilder::new(&record, walk.collective(collective)?).map_err(at_start)?;
    if let Some(symmetry) = &record.symmetry {
        let ((record, offset), mut builder) =
            (symmetry.parse(file, unknown_keys)?, SymmetryBuilder::default());
        for axis in &record.axes {
            walk.visit(axis, |record, _| builder.axis(record))?;
        }
        for stripe in &record.stripes {
            walk.visit(stripe, |record, _| builder.stripe(record))?;
        }
        plan.symmetry(builder, &record).map_err(|cause| file.error(offset, cause))?;
    }
    for rank in record.ranks.as_ref().ok_or_else(|| at_start(missing("ranks")))? {
        let rank = walk.visit(rank, |record, _| plan.rank(record))?;
        for slot in &rank.slots {
            walk.visit(slot, |record, _| plan.slot(record))?;
        }
        for queue in &rank.queues {
            for step in &walk.visit(queue, |record, _| plan.queue(record))?.steps {
                walk.visit(step, |record, offset| plan.step(record, offset))?;
            }
        }
    }
    plan.finish(file)
}

struct JsonWalker<'a> {
    file: InputFile<'a>,
    unknown_keys: &'a UnknownKeys,
    interrupt: &'a Interrupt,
}

impl<'a> JsonWalker<'a> {
    /// Parses a record and hands it to a builder, with its offset.
    fn visit<T: Deserialize<'a>>(
        &self,
        value: &Unparsed<'a, T>,
        add: impl FnOnce(&T, usize) -> Result<(), String>,
    ) -> Result<T, ReadError> {
        self.interrupt.poll()?;
        let (record, offset) = value.parse(self.file, self.unknown_keys)?;
        add(&record, offset).map_err(|cause| self.file.error(offset, cause))?;
        Ok(record)
    }

    fn collective(
        &self,
        value: &Unparsed<'a, CollectiveRecord<'a>>,
    ) -> Result<Collective, ReadError> {
        let (record, offset) = value.parse(self.file, self.unknown_keys)?;
        let mut collective = CollectiveBuilder::default();
        for pair in &record.pairs {
            self.visit(pair, |record, _| collective.pair(record))?;
        }
        for member in &record.members {
            for output in &self.visit(member, |record, _| collective.member(record))?.outputs {
                self.visit(output, |record, _| collective.output(record))?;
            }
        }
        collective.finish(&record).map_err(|cause| self.file.error(offset, cause))
    }
}
