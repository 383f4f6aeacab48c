//! Writes a Program's text form, which `docs/compiler.md` describes.

use std::fmt::{self, Display, Formatter, Write};

use crate::{ChunkRange, Collective, CollectiveKind, OpControl, Operation, Program, Side};

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "program {}", Quoted(self.name()))?;
        write_collective(f, self.collective())?;
        for group in self.operations().groups() {
            if group[0].opens_stage {
                writeln!(f, "stage")?;
            }
            if let [alone] = &group[..] {
                write_operation(f, self, alone)?;
                continue;
            }
            writeln!(f, "group {{")?;
            for operation in &group {
                f.write_str("  ")?;
                write_operation(f, self, operation)?;
            }
            writeln!(f, "}}")?;
        }
        Ok(())
    }
}

fn write_collective(f: &mut Formatter<'_>, collective: &Collective) -> fmt::Result {
    write!(f, "collective {} ranks={}", collective.kind(), collective.ranks())?;
    if let Some(root) = collective.root() {
        write!(f, " root={root}")?;
    }
    if collective.in_place() {
        f.write_str(" in_place")?;
    }
    for (sender, receiver) in collective.pairs() {
        write!(f, " {sender}->{receiver}")?;
    }
    if collective.kind() != CollectiveKind::Custom {
        return writeln!(f);
    }
    writeln!(f, " {}", Quoted(collective.name()))?;
    for rank in 0..collective.ranks() {
        write!(f, "rank {rank} inputs={}", collective.blocks(rank, Side::Input))?;
        for block in 0..collective.blocks(rank, Side::Output) {
            let inputs = collective.contributions(rank, block).iter();
            let inputs = Vec::from_iter(inputs.map(|it| format!("{}:{}", it.rank, it.index)));
            write!(f, " ({})", inputs.join(" "))?;
        }
        writeln!(f)?;
    }
    Ok(())
}

fn write_operation(f: &mut Formatter<'_>, program: &Program, op: &Operation) -> fmt::Result {
    write!(f, "{} {} -> {}{}", op.kind, PrintedChunk(op.src), PrintedChunk(op.dst), op.control)?;
    if let Some(source) = program.sources().get(op.source.0 as usize) {
        write!(f, " @ {}:{}", Quoted(&source.file), source.line)?;
        if let Some(step) = &source.step {
            write!(f, " {}", Quoted(step))?;
        }
    }
    writeln!(f)
}

/// Each choice that was made, after a space: ` by=dst layer=1`.
impl Display for OpControl {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.by.map_or(Ok(()), |by| write!(f, " by={by}"))?;
        self.layer.map_or(Ok(()), |layer| write!(f, " layer={layer}"))?;
        self.lane.map_or(Ok(()), |lane| write!(f, " lane={lane}"))
    }
}

struct PrintedChunk(ChunkRange);

impl Display for PrintedChunk {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (ChunkRange { rank, buffer, .. }, blocks) = (self.0, self.0.bounds());
        match buffer.slot_index() {
            Some(index) => write!(f, "{rank}:scratch{index}")?,
            None => write!(f, "{rank}:{buffer}")?,
        }
        write!(f, "[{}..{}]", blocks.start, blocks.end)
    }
}

struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' => write!(f, "\\{character}")?,
                '\n' => f.write_str("\\n")?,
                _ => f.write_char(character)?,
            }
        }
        f.write_char('"')
    }
}
