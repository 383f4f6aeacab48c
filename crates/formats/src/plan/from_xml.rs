//! Finds the records of a Plan in XML, in one pass.

use hcclang_ir::{Collective, SymmetricPlan, same_name};
use serde::Deserialize;
use serde::de::value::{BorrowedStrDeserializer, Error, MapDeserializer};

use super::build::PlanBuilder;
use super::collective::CollectiveBuilder;
use super::records::VersionRecord;
use super::symmetry::SymmetryBuilder;
use super::syntax::restore_controls;
use crate::error::ReadError;
use crate::unknown_keys::UnknownKeys;
use crate::xml::{Element, Reader};

pub fn from_xml<'a>(
    mut reader: Reader<'a>,
    root: Element<'a>,
    unknown_keys: &UnknownKeys,
) -> Result<SymmetricPlan, ReadError> {
    let root = restored(root);
    visit(&root, &UnknownKeys::default(), &[], |header: &VersionRecord| header.check("XML"))?;
    let first = child(&mut reader, &root, &["collective"])?;
    let first = first.ok_or_else(|| root.error("<plan> must start with a <collective>"))?;
    let collective = read_collective(&mut reader, &first, unknown_keys)?;
    let mut plan = visit(&root, unknown_keys, &["collective", "symmetry", "ranks"], |record| {
        PlanBuilder::new(record, collective)
    })?;
    let mut names = &["rank", "symmetry"][..];
    while let Some(rank) = child(&mut reader, &root, std::mem::replace(&mut names, &["rank"]))? {
        if rank.name == "symmetry" {
            read_symmetry(&mut reader, &rank, &mut plan, unknown_keys)?;
            continue;
        }
        visit(&rank, unknown_keys, &["slots", "queues"], |record| plan.rank(record))?;
        while let Some(element) = child(&mut reader, &rank, &["slot", "queue"])? {
            if element.name == "slot" {
                visit(&element, unknown_keys, &[], |record| plan.slot(record))?;
                child(&mut reader, &element, &[])?;
            } else {
                visit(&element, unknown_keys, &["steps"], |record| plan.queue(record))?;
                read_steps(&mut reader, &mut plan, unknown_keys)?;
            }
        }
    }
    reader.finish()?;
    plan.finish(reader.file)
}

fn read_collective<'a>(
    reader: &mut Reader<'a>,
    parent: &Element<'a>,
    unknown_keys: &UnknownKeys,
) -> Result<Collective, ReadError> {
    let mut collective = CollectiveBuilder::default();
    while let Some(element) = child(reader, parent, &["pair", "member"])? {
        if element.name == "pair" {
            visit(&element, unknown_keys, &[], |record| collective.pair(record))?;
            child(reader, &element, &[])?;
            continue;
        }
        visit(&element, unknown_keys, &["outputs"], |record| collective.member(record))?;
        while let Some(output) = child(reader, &element, &["output"])? {
            visit(&output, unknown_keys, &[], |record| collective.output(record))?;
            child(reader, &output, &[])?;
        }
    }
    visit(parent, unknown_keys, &["pairs", "members"], |record| collective.finish(record))
}

fn read_symmetry<'a>(
    reader: &mut Reader<'a>,
    parent: &Element<'a>,
    plan: &mut PlanBuilder,
    unknown_keys: &UnknownKeys,
) -> Result<(), ReadError> {
    let mut symmetry = SymmetryBuilder::default();
    while let Some(element) = child(reader, parent, &["axis", "stripe"])? {
        match element.name {
            "axis" => visit(&element, unknown_keys, &[], |record| symmetry.axis(record))?,
            _ => visit(&element, unknown_keys, &[], |record| symmetry.stripe(record))?,
        }
        child(reader, &element, &[])?;
    }
    visit(parent, unknown_keys, &["axes", "stripes"], |record| plan.symmetry(symmetry, record))
}

fn read_steps(
    reader: &mut Reader,
    plan: &mut PlanBuilder,
    unknown_keys: &UnknownKeys,
) -> Result<(), ReadError> {
    while let Some(mut step) = reader.child()?.map(restored) {
        step.attributes.retain(|(key, _)| *key != "op");
        step.attributes.push(("op", step.name.into()));
        visit(&step, unknown_keys, &[], |record| plan.step(record, step.offset))?;
        child(reader, &step, &[])?;
    }
    Ok(())
}

fn restored(mut element: Element) -> Element {
    element.attributes.iter_mut().for_each(|(_, value)| restore_controls(value));
    element
}

/// Enters the next child, which must have one of the names, or else leaves the parent.
fn child<'a>(
    reader: &mut Reader<'a>,
    parent: &Element,
    names: &[&str],
) -> Result<Option<Element<'a>>, ReadError> {
    match reader.child()? {
        Some(other) if !names.contains(&other.name) => {
            let expected = match names {
                [] => format!("</{}>", parent.name),
                _ => format!("<{}>", names.join("> or <")),
            };
            let (found, parent) = (other.tag(), parent.tag());
            Err(other.error(format!("expected {expected} in {parent}, not {found}")))
        }
        child => Ok(child.map(restored)),
    }
}

/// Reads an element's attributes as a record, and hands it to a builder. `lists` are the record's
/// keys that only JSON has; as attributes they are unknown, and so ignored.
fn visit<'e, T: Deserialize<'e>, R>(
    element: &'e Element,
    unknown_keys: &UnknownKeys,
    lists: &[&str],
    add: impl FnOnce(&T) -> Result<R, String>,
) -> Result<R, ReadError> {
    let is_list = |key: &str| lists.iter().any(|list| same_name(list, key));
    for (key, _) in element.attributes.iter().filter(|(key, _)| is_list(key)) {
        unknown_keys.note(element.file, element.offset, key);
    }
    let fields = element.attributes.iter().filter(|(key, _)| !is_list(key));
    let fields = fields.map(|(key, value)| (*key, BorrowedStrDeserializer::<Error>::new(value)));
    let record = unknown_keys.read(element.file, element.offset, MapDeserializer::new(fields));
    add(&record.map_err(|error: Error| element.error(error))?).map_err(|cause| element.error(cause))
}
