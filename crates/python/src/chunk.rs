//! Chunks and their slices, as Python objects.

use std::hash::BuildHasher;

use hcclang_ir as ir;
use pyo3::exceptions::PyIndexError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyRange, PySlice};
use rustc_hash::FxBuildHasher;

use crate::each_rank::{as_index, index_or_number, tells_apart, to_python};
use crate::error::usage;
use crate::language::current;

/// Something of one rank, or of every rank at once.
pub enum Scope<F, R> {
    Fixed(F),
    Ranked(Box<R>),
}

/// An exact fraction of one rank's buffer.
#[pyclass(frozen, module = "hcclang")]
pub struct Chunk(pub Scope<ir::Chunk, ir::RankedChunk>);

impl From<ir::Chunk> for Chunk {
    fn from(chunk: ir::Chunk) -> Self {
        Self(Scope::Fixed(chunk))
    }
}

impl From<ir::RankedChunk> for Chunk {
    fn from(chunk: ir::RankedChunk) -> Self {
        Self(Scope::Ranked(chunk.into()))
    }
}

impl Chunk {
    /// The chunk, unless it depends on `each_rank()`.
    pub fn fixed(&self) -> Option<ir::Chunk> {
        matches!(self.0, Scope::Fixed(_)).then(|| self.base())
    }

    /// The chunk, or one of its images.
    pub fn base(&self) -> ir::Chunk {
        match &self.0 {
            Scope::Fixed(chunk) => *chunk,
            Scope::Ranked(chunk) => chunk.base(),
        }
    }

    fn comparable(&self) -> PyResult<ir::Chunk> {
        self.fixed().ok_or_else(|| tells_apart("compared, or a key"))
    }
}

#[pymethods]
impl Chunk {
    /// The rank whose memory this is.
    #[getter]
    fn rank<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let rank = match &self.0 {
            Scope::Fixed(chunk) => i64::from(chunk.rank()).into(),
            Scope::Ranked(chunk) => {
                current(py, "rank")?.try_borrow_mut()?.builder()?.rank_of(chunk)
            }
        };
        to_python(py, rank)
    }

    fn __eq__(&self, other: &Self) -> PyResult<bool> {
        Ok(self.comparable()? == other.comparable()?)
    }

    fn __hash__(&self) -> PyResult<u64> {
        Ok(FxBuildHasher.hash_one(self.comparable()?))
    }

    fn __repr__(&self) -> String {
        let images = if self.fixed().is_some() { "" } else { ", and its like on each rank" };
        format!("<Chunk: {}{images}>", self.base())
    }
}

/// The parts of a chunk. An index gives one part, and a slice several as one chunk.
#[pyclass(frozen, sequence, module = "hcclang")]
pub struct Slices(Scope<ir::Slices, ir::RankedSlices>);

impl From<ir::Slices> for Slices {
    fn from(slices: ir::Slices) -> Self {
        Self(Scope::Fixed(slices))
    }
}

impl From<ir::RankedSlices> for Slices {
    fn from(slices: ir::RankedSlices) -> Self {
        Self(Scope::Ranked(slices.into()))
    }
}

impl Slices {
    /// The parts, unless they depend on `each_rank()`.
    pub fn fixed(&self) -> Option<&ir::Slices> {
        match &self.0 {
            Scope::Fixed(slices) => Some(slices),
            Scope::Ranked(_) => None,
        }
    }

    fn base(&self) -> &ir::Slices {
        match &self.0 {
            Scope::Fixed(slices) => slices,
            Scope::Ranked(slices) => slices.base(),
        }
    }

    fn join(&self, first: u64, end: u64) -> Option<Chunk> {
        let base = self.base().join(first..end)?;
        match &self.0 {
            Scope::Fixed(_) => Some(base.into()),
            Scope::Ranked(it) => it.join(&(first as i64).into(), end - first).ok().map(Chunk::from),
        }
    }

    fn join_ranked(&self, first: &ir::RankIndex, parts: u64) -> PyResult<Chunk> {
        match &self.0 {
            Scope::Ranked(slices) => slices.join(first, parts).map(Chunk::from).map_err(usage),
            Scope::Fixed(_) => Err(usage(
                "these are the parts of one fixed rank, and the index stands for every rank; \
                 slice a chunk of the rank that each_rank() gives, or of a peer of it",
            )),
        }
    }

    /// The run of parts that a slice names, if one of its ends depends on the rank.
    fn ranked_run(&self, slice: &Bound<'_, PySlice>) -> PyResult<Option<Chunk>> {
        let py = slice.py();
        let (start, stop) =
            (slice.getattr(intern!(py, "start"))?, slice.getattr(intern!(py, "stop"))?);
        if as_index(&start).or(as_index(&stop)).is_none() {
            return Ok(None);
        }
        let run = || {
            let (first, end) = (index_or_number(&start).ok()?, index_or_number(&stop).ok()?);
            let parts = end.plus(&first.times(-1).ok()?).ok()?.as_constant()?;
            let is_plain = slice.getattr("step").ok()?.is_none() && !first.can_be_negative();
            Some((first, u64::try_from(parts).ok().filter(|_| is_plain)?))
        };
        let (first, parts) = run().ok_or_else(|| {
            usage(format!(
                "{slice} must be equally many neighbours on every rank, as in [i : i + 8]"
            ))
        })?;
        self.join_ranked(&first, parts).map(Some)
    }

    fn searchable(&self) -> PyResult<&ir::Slices> {
        self.fixed().ok_or_else(|| tells_apart("searched"))
    }
}

#[pymethods]
impl Slices {
    fn __len__(&self) -> usize {
        self.base().count() as usize
    }

    fn __getitem__(&self, index: &Bound<'_, PyAny>) -> PyResult<Chunk> {
        let count = self.base().count() as isize;
        if let Ok(slice) = index.cast::<PySlice>() {
            if let Some(run) = self.ranked_run(slice)? {
                return Ok(run);
            }
            let parts = slice.indices(count)?;
            let joined =
                self.join(parts.start as u64, parts.stop as u64).filter(|_| parts.step == 1);
            return joined.ok_or_else(|| usage(format!("{slice} is no run of neighbours among {count} parts; a chunk is contiguous and never empty")));
        } else if let Some(index) = as_index(index) {
            return self.join_ranked(index, 1);
        }
        let given: isize = index.extract()?;
        let part = u64::try_from(if given < 0 { given + count } else { given }).ok();
        part.and_then(|part| self.join(part, part + 1)).ok_or_else(|| {
            PyIndexError::new_err(format!(
                "part {given} is out of range; use an index from 0 to {}",
                count - 1
            ))
        })
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let indices = PyRange::new(this.py(), 0, this.get().base().count() as isize)?;
        this.py().import("builtins")?.call_method1("map", (this.getattr("__getitem__")?, indices))
    }

    fn index(&self, chunk: &Chunk) -> PyResult<usize> {
        let chunk = chunk.comparable()?;
        let found = self.searchable()?.iter().position(|part| part == chunk);
        found.ok_or_else(|| usage(format!("{chunk} is not one of these parts")))
    }

    fn count(&self, chunk: &Chunk) -> PyResult<usize> {
        let chunk = chunk.comparable()?;
        Ok(self.searchable()?.iter().filter(|&part| part == chunk).count())
    }

    fn __repr__(&self) -> String {
        let slices = self.base();
        let whole = slices.join(0..slices.count()).map(|chunk| chunk.to_string());
        format!("<Slices: {} parts of {}>", slices.count(), whole.unwrap_or_default())
    }
}
