//! The library's patterns, inside the open program.

use hcclang_algorithms::{self as algorithms, AlgorithmError, PatternOptions};
use hcclang_ir::{self as ir, SourceId};
use pyo3::prelude::*;

use crate::chunk::Chunk;
use crate::cluster::Cluster;
use crate::error::usage;
use crate::language::{chunk, current, number};

type Pattern = fn(
    &mut ir::Program,
    &[ir::Chunk],
    &str,
    PatternOptions,
    SourceId,
) -> Result<Vec<ir::Chunk>, AlgorithmError>;

fn pattern(name: &str) -> PyResult<Pattern> {
    macro_rules! without_parts {
        ($function:ident) => {
            |program, chunks, family, options, source| {
                algorithms::$function(program, chunks, family, options, source).map(|()| Vec::new())
            }
        };
    }
    Ok(match name {
        "reduce_scatter" => algorithms::reduce_scatter,
        "scatter" => algorithms::scatter,
        "all_reduce" => without_parts!(all_reduce),
        "all_gather" => without_parts!(all_gather),
        "all_to_all" => without_parts!(all_to_all),
        "broadcast" => without_parts!(broadcast),
        "reduce" => without_parts!(reduce),
        "gather" => without_parts!(gather),
        _ => return Err(usage(format!("there is no pattern {name:?}"))),
    })
}

/// Adds a pattern to the open program, at the line that called the Python function `name`.
#[pyfunction]
pub fn add_pattern(
    py: Python<'_>,
    name: &str,
    chunks: Vec<Bound<'_, PyAny>>,
    family: String,
    root: Option<i64>,
    layer: Option<i64>,
    topology: Option<&Cluster>,
) -> PyResult<Vec<Chunk>> {
    let (pattern, layer) = (pattern(name)?, number("layer", layer, u8::MAX)?);
    let program = current(py, name)?;
    program.try_borrow_mut()?.edit_plain(name)?;
    let chunks = chunks.iter().map(|given| chunk("each of chunks", given).map(Chunk::base));
    let chunks = chunks.collect::<PyResult<Vec<_>>>()?;
    let member = |root| {
        let index = chunks.iter().position(|chunk| i64::from(chunk.rank()) == root);
        index.ok_or_else(|| usage(format!("root={root} is not the rank of one of the chunks")))
    };
    let root = root.map_or(Ok(0), member)?;
    let topology = topology.map(|topology| topology.0.clone());
    let mut program = program.try_borrow_mut()?;
    let source = program.caller(py, 1)?;
    let parts = program.edit_aside(py, move |program| {
        pattern(
            program,
            &chunks,
            &family,
            PatternOptions { root, layer, topology: topology.as_deref() },
            source,
        )
    })?;
    Ok(parts.map_err(usage)?.into_iter().map(Chunk::from).collect())
}
