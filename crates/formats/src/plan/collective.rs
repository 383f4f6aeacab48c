//! Turns the records that describe a collective into one.

use hcclang_ir::{Block, BufferId, Collective, CollectiveKind, Rank};

use super::field::missing;
use super::notation::{WrittenPlace, parse_place};
use super::records::{CollectiveRecord, MemberRecord, OutputRecord, PairRecord};
use crate::file::quoted;

/// The children of a collective's record, gathered in the order of the file.
#[derive(Default)]
pub struct CollectiveBuilder {
    pairs: Vec<(Rank, Rank)>,
    inputs: Vec<u32>,
    outputs: Vec<Vec<Vec<Block>>>,
}

impl CollectiveBuilder {
    pub fn pair(&mut self, record: &PairRecord) -> Result<(), String> {
        self.pairs.push((record.from.required_number("from")?, record.to.required_number("to")?));
        Ok(())
    }

    pub fn member(&mut self, record: &MemberRecord) -> Result<(), String> {
        record.id.check_id("member", self.inputs.len())?;
        self.inputs.push(record.inputs.required_number("inputs")?);
        self.outputs.push(Vec::new());
        Ok(())
    }

    /// Adds a block to the last member.
    pub fn output(&mut self, record: &OutputRecord) -> Result<(), String> {
        let blocks = self.outputs.last_mut().expect("an output lies inside a member");
        record.id.check_id("output", blocks.len())?;
        let combined = record.combines.text().unwrap_or_default().split_whitespace();
        blocks.push(combined.map(input_block).collect::<Result<_, _>>()?);
        Ok(())
    }

    pub fn finish(self, record: &CollectiveRecord) -> Result<Collective, String> {
        use CollectiveKind::{Custom, SendRecv};
        let kind: CollectiveKind = record.kind.name()?.ok_or_else(|| missing("kind"))?;
        let ranks = record.ranks.required_number("ranks")?;
        let root = record.root.number("root")?.unwrap_or(0);
        let in_place = record.in_place.is_true("in-place")?;
        let members = self.inputs.len();
        let collective = match kind {
            _ if kind != SendRecv && !self.pairs.is_empty() => {
                return Err(format!("only sendrecv has pairs, and this is {kind}"));
            }
            _ if kind != Custom && members > 0 => {
                return Err(format!("only a custom collective has members, and this is {kind}"));
            }
            SendRecv | Custom if in_place => return Err(format!("{kind} cannot be in place")),
            Custom if members != ranks as usize => {
                return Err(format!("`ranks` is {ranks}, but the members number {members}"));
            }
            Custom => {
                let name = record.name.text().unwrap_or(kind.name()).to_owned();
                Collective::custom(name, self.inputs, self.outputs)
            }
            SendRecv => Collective::send_recv(ranks, self.pairs),
            _ => Collective::new(kind, ranks, root, in_place),
        };
        collective.map_err(|error| error.to_string())
    }
}

fn input_block(text: &str) -> Result<Block, String> {
    match parse_place(text) {
        Ok(WrittenPlace { rank, buffer: BufferId::INPUT, block, offset: None })
            if block <= u32::MAX.into() =>
        {
            Ok(Block { rank, index: block as u32 })
        }
        _ => Err(format!("expected an input block such as 1:input[0], not {}", quoted(text))),
    }
}
