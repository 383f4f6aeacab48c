//! The part of the language that writes a program for every rank at once.

use hcclang_ir::{self as ir, SymmetryError};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::PyTuple;

use crate::chunk::{Chunk, Slices};
use crate::error::usage;
use crate::language::current;
use crate::memory::guarded;
use crate::program::Program;

/// What `each_rank()` gives: a number that stands for every rank, and cannot tell them apart.
#[pyclass(frozen, module = "hcclang")]
pub struct RankIndex(pub ir::RankIndex);

/// An index that is the same on every rank is a plain `int`.
pub fn to_python(py: Python<'_>, index: ir::RankIndex) -> PyResult<Bound<'_, PyAny>> {
    Ok(match index.as_constant() {
        Some(number) => number.into_pyobject(py)?.into_any(),
        None => Bound::new(py, RankIndex(index))?.into_any(),
    })
}

/// The index that an object is, if it depends on the rank.
pub fn as_index<'a>(given: &'a Bound<'_, PyAny>) -> Option<&'a ir::RankIndex> {
    given.cast::<RankIndex>().ok().map(|index| &index.get().0)
}

/// From a RankIndex or a whole number.
pub fn index_or_number(given: &Bound<'_, PyAny>) -> PyResult<ir::RankIndex> {
    as_index(given).cloned().map_or_else(|| given.extract::<i64>().map(Into::into), Ok)
}

/// The error for a use that could treat one rank differently.
pub fn tells_apart(what: &str) -> PyErr {
    usage(format!(
        "what depends on each_rank() stands for every rank at once, so it cannot be {what}; to \
         treat some ranks differently, write the whole program with loops over range(ranks)"
    ))
}

fn answer(
    py: Python<'_>,
    result: Result<ir::RankIndex, SymmetryError>,
) -> PyResult<Bound<'_, PyAny>> {
    to_python(py, result.map_err(usage)?)
}

#[pymethods]
impl RankIndex {
    fn __add__<'py>(&self, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        answer(other.py(), self.0.plus(&index_or_number(other)?))
    }

    fn __radd__<'py>(&self, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.__add__(other)
    }

    fn __sub__<'py>(&self, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        answer(other.py(), index_or_number(other)?.times(-1).and_then(|it| self.0.plus(&it)))
    }

    fn __rsub__<'py>(&self, py: Python<'py>, other: i64) -> PyResult<Bound<'py, PyAny>> {
        answer(py, self.0.times(-1).and_then(|it| it.plus(&other.into())))
    }

    fn __mul__<'py>(&self, py: Python<'py>, factor: i64) -> PyResult<Bound<'py, PyAny>> {
        answer(py, self.0.times(factor))
    }

    fn __rmul__<'py>(&self, py: Python<'py>, factor: i64) -> PyResult<Bound<'py, PyAny>> {
        self.__mul__(py, factor)
    }

    fn __mod__<'py>(&self, py: Python<'py>, divisor: i64) -> PyResult<Bound<'py, PyAny>> {
        answer(py, self.0.modulo(divisor))
    }

    fn __floordiv__<'py>(&self, py: Python<'py>, divisor: i64) -> PyResult<Bound<'py, PyAny>> {
        answer(py, self.0.quotient(divisor))
    }

    fn __divmod__<'py>(
        &self,
        py: Python<'py>,
        divisor: i64,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        Ok((self.__floordiv__(py, divisor)?, self.__mod__(py, divisor)?))
    }

    fn __xor__<'py>(&self, py: Python<'py>, mask: i64) -> PyResult<Bound<'py, PyAny>> {
        answer(py, self.0.xor(mask))
    }

    fn __rxor__<'py>(&self, py: Python<'py>, mask: i64) -> PyResult<Bound<'py, PyAny>> {
        self.__xor__(py, mask)
    }

    fn __richcmp__(&self, _other: &Bound<'_, PyAny>, _operator: CompareOp) -> PyResult<bool> {
        Err(tells_apart("compared"))
    }

    fn __bool__(&self) -> PyResult<bool> {
        Err(tells_apart("true or false"))
    }

    fn __hash__(&self) -> PyResult<u64> {
        Err(tells_apart("a key of a dict or a set"))
    }

    fn __str__(&self) -> PyResult<String> {
        Err(tells_apart("text; repr() shows its formula"))
    }

    fn __index__(&self) -> PyResult<i64> {
        Err(usage(
            "what depends on each_rank() stands for every rank at once, so it is no single number; \
             to index a list that has a chunk or slices for each rank, make it with per_rank(...)",
        ))
    }

    fn __repr__(&self) -> String {
        format!("<RankIndex: {}>", self.0)
    }
}

/// What `each_rank()` returns.
#[pyclass(frozen, module = "hcclang._core")]
pub struct EachRank {
    program: Py<Program>,
    sizes: Vec<u32>,
}

#[pymethods]
impl EachRank {
    fn __enter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let positions = self.program.try_borrow_mut(py)?.enter_each_rank(&self.sizes)?;
        let positions = positions.into_iter().map(|position| to_python(py, position));
        let mut positions = positions.collect::<PyResult<Vec<_>>>()?;
        match positions.len() {
            1 => Ok(positions.remove(0)),
            _ => PyTuple::new(py, positions).map(Bound::into_any),
        }
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyAny>) -> PyResult<()> {
        self.program.try_borrow_mut(_exception.py())?.leave_each_rank();
        Ok(())
    }

    fn __iter__(&self) -> PyResult<()> {
        Err(usage(
            "each_rank() is no loop, as its body runs once; write `with each_rank() as rank:`",
        ))
    }
}

/// `with each_rank() as rank:` records its body once, and all ranks perform each transfer together.
///
/// Given the sizes of levels, outermost first, it gives the rank's position on each of them.
#[pyfunction]
#[pyo3(signature = (*sizes))]
pub fn each_rank(py: Python<'_>, sizes: Vec<i64>) -> PyResult<EachRank> {
    let size = |&size: &i64| {
        let fits = u32::try_from(size).ok().filter(|&size| size > 0);
        fits.ok_or_else(|| usage(format!("a level cannot have {size} members; give at least 1")))
    };
    let sizes = sizes.iter().map(size).collect::<PyResult<_>>()?;
    Ok(EachRank { program: current(py, "each_rank")?.unbind(), sizes })
}

/// What `per_rank()` returns.
#[pyclass(sequence, module = "hcclang._core")]
pub struct PerRank {
    entries: Py<PyTuple>,
    ranked: ir::PerRank,
    has_slices: bool,
}

#[pymethods]
impl PerRank {
    fn __len__(&self, py: Python<'_>) -> usize {
        self.entries.bind(py).len()
    }

    fn __getitem__<'py>(&mut self, rank: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = rank.py();
        let Some(index) = as_index(rank) else {
            return self.entries.bind(py).as_any().get_item(rank);
        };
        let mut program = current(py, "a per_rank list")?.try_borrow_mut()?;
        let builder = program.builder()?;
        if self.has_slices {
            let slices = guarded(|| self.ranked.slices(builder, index))?.map_err(usage)?;
            return Bound::new(py, Slices::from(slices)).map(Bound::into_any);
        }
        let chunk = guarded(|| self.ranked.chunk(builder, index))?.map_err(usage)?;
        Bound::new(py, Chunk::from(chunk)).map(Bound::into_any)
    }
}

/// A list of each rank's chunk, or of each rank's slices, which the rank of `each_rank()` can index.
#[pyfunction]
pub fn per_rank(entries: &Bound<'_, PyAny>) -> PyResult<PerRank> {
    let py = entries.py();
    let entries = PyTuple::new(py, entries.try_iter()?.collect::<PyResult<Vec<_>>>()?)?;
    let slices = entries.iter().map(|entry| entry.cast::<Slices>().ok()?.get().fixed().cloned());
    let chunks = entries.iter().map(|entry| entry.cast::<Chunk>().ok()?.get().fixed());
    let (ranked, has_slices) = if let Some(slices) = slices.collect::<Option<Vec<_>>>() {
        (slices.into(), true)
    } else if let Some(chunks) = chunks.collect::<Option<Vec<_>>>() {
        (chunks.into(), false)
    } else {
        return Err(PyTypeError::new_err(
            "per_rank takes a Chunk for each rank in range(ranks), or Slices for each",
        ));
    };
    Ok(PerRank { entries: entries.unbind(), ranked, has_slices })
}
