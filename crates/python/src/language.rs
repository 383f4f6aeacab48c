//! The calls of the language. They are in Rust because a large program makes millions of them.

use hcclang_ir::{OpControl, OpKind};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::IntoPyDict;

use crate::chunk::{Chunk, Scope, Slices};
use crate::each_rank::as_index;
use crate::error::usage;
use crate::memory::guarded;
use crate::program::Program;

/// The context variable that holds the Program of the innermost open `HCCLANG` context.
pub fn open_program(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static VARIABLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let make = || {
        let default = [("default", py.None())].into_py_dict(py)?;
        let contextvars = py.import("contextvars")?;
        contextvars.call_method("ContextVar", ("open_program",), Some(&default)).map(Bound::unbind)
    };
    Ok(VARIABLE.get_or_try_init(py, make)?.bind(py))
}

pub fn current<'py>(py: Python<'py>, call: &str) -> PyResult<Bound<'py, Program>> {
    static GET: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let get = GET.get_or_try_init(py, || open_program(py)?.getattr("get").map(Bound::unbind))?;
    let open = get.bind(py).call0()?;
    open.cast_into().map_err(|_| {
        usage(format!(
            "{call} was called outside a program; call it inside `with HCCLANG(name, collective):`"
        ))
    })
}

pub fn chunk<'a>(argument: &str, given: &'a Bound<'_, PyAny>) -> PyResult<&'a Chunk> {
    if let Ok(chunk) = given.cast::<Chunk>() {
        return Ok(chunk.get());
    }
    let advice = if given.is_instance_of::<Slices>() {
        "index the parts, as in parts[0] or parts[1:3]"
    } else {
        "make one with chunkInit"
    };
    Err(PyTypeError::new_err(format!(
        "{argument} must be a Chunk, not {}; {advice}",
        given.get_type().name()?
    )))
}

/// A rank's whole "input" or "output", or fresh "scratch" as large as the chunk `like`.
#[pyfunction]
#[pyo3(name = "chunkInit", signature = (rank, buffer, *, like=None))]
pub fn chunk_init(
    rank: &Bound<'_, PyAny>,
    buffer: &str,
    like: Option<&Bound<'_, PyAny>>,
) -> PyResult<Chunk> {
    let program = current(rank.py(), "chunkInit")?;
    let mut program = program.try_borrow_mut()?;
    let owner = match as_index(rank) {
        Some(index) => Scope::Ranked(Box::new(index)),
        None => Scope::Fixed(program.read().rank(rank.extract()?).map_err(usage)?),
    };
    match (buffer.parse(), like) {
        (Ok(side), None) => match owner {
            Scope::Fixed(rank) => program.read().buffer(rank, side).map(Chunk::from).map_err(usage),
            Scope::Ranked(it) => {
                program.builder()?.buffer(&it, side).map(Chunk::from).map_err(usage)
            }
        },
        (Ok(side), Some(_)) => Err(usage(format!(
            "like= is only for scratch; the {side} has its own size, so slice it instead"
        ))),
        _ if !buffer.eq_ignore_ascii_case("scratch") => Err(usage(format!(
            "unknown buffer {buffer:?}; use \"input\", \"output\" or \"scratch\""
        ))),
        (_, None) => {
            Err(usage("scratch needs a size; pass like=chunk to make it as large as that chunk"))
        }
        (_, Some(like)) => {
            let like = chunk("like", like)?.base();
            guarded(|| match owner {
                Scope::Fixed(rank) => {
                    program.edit().scratch(rank, like).map(Chunk::from).map_err(usage)
                }
                Scope::Ranked(it) => {
                    program.builder()?.scratch(&it, like).map(Chunk::from).map_err(usage)
                }
            })?
        }
    }
}

/// Cuts a chunk into `parts` equal parts, or into parts in proportion to a list of whole weights.
#[pyfunction]
#[pyo3(name = "chunkSlice")]
pub fn chunk_slice(chunk: &Bound<'_, PyAny>, parts: &Bound<'_, PyAny>) -> PyResult<Slices> {
    let whole = self::chunk("chunk", chunk)?;
    current(chunk.py(), "chunkSlice")?.try_borrow()?.read().locate(whole.base()).map_err(usage)?;
    let size = |number: i128| number.clamp(0, u64::MAX.into()) as u64;
    if let Ok(count) = parts.extract() {
        match &whole.0 {
            Scope::Fixed(it) => it.split(size(count)).map(Slices::from).map_err(usage),
            Scope::Ranked(it) => it.split(size(count)).map(Slices::from).map_err(usage),
        }
    } else if let Ok(weights) = parts.extract::<Vec<i128>>() {
        let weights = Vec::from_iter(weights.into_iter().map(size));
        match &whole.0 {
            Scope::Fixed(it) => it.split_by(&weights).map(Slices::from).map_err(usage),
            Scope::Ranked(it) => it.split_by(&weights).map(Slices::from).map_err(usage),
        }
    } else {
        Err(PyTypeError::new_err(
            "parts must be a whole number or a list of whole weights; write a split of 0.4 to 0.6 as [2, 3]",
        ))
    }
}

pub fn number<T: TryFrom<i64> + std::fmt::Display>(
    keyword: &str,
    given: Option<i64>,
    most: T,
) -> PyResult<Option<T>> {
    let convert = |given| {
        T::try_from(given).map_err(|_| {
            usage(format!("{keyword}={given} is out of range; use a number from 0 to {most}"))
        })
    };
    given.map(convert).transpose()
}

fn control(by: Option<&str>, layer: Option<i64>, lane: Option<i64>) -> PyResult<OpControl> {
    let by = by.map(str::parse).transpose().map_err(|error| usage(format!("by=: {error}")))?;
    Ok(OpControl {
        by,
        layer: number("layer", layer, u8::MAX)?,
        lane: number("lane", lane, u16::MAX)?,
    })
}

fn record<'py>(
    call: &str,
    motion: OpKind,
    src: &Bound<'py, PyAny>,
    dst: Bound<'py, PyAny>,
    control: OpControl,
) -> PyResult<Bound<'py, PyAny>> {
    let program = current(dst.py(), call)?;
    let mut program = program.try_borrow_mut()?;
    let source = program.caller(dst.py(), 0)?;
    let ends = (&chunk("src", src)?.0, &chunk("dst", &dst)?.0);
    guarded(|| match ends {
        (&Scope::Fixed(from), &Scope::Fixed(to)) => {
            program.edit_plain(call)?.push(motion, from, to, control, source).map_err(usage)
        }
        (Scope::Ranked(from), Scope::Ranked(to)) => {
            program.builder()?.push(motion, from, to, control, source).map_err(usage)
        }
        _ => Err(usage(
            "one end of this transfer is on a fixed rank, and the other stands for every rank; \
             name both ranks by the one that each_rank() gives, as in (rank + 1) % ranks",
        )),
    })??;
    Ok(dst)
}

/// dst = src. Returns dst.
///
/// `by="src"` pushes and `by="dst"` pulls; `layer` picks the network layer; one rank's transfers in
/// one `lane` run serially, in written order.
#[pyfunction]
#[pyo3(name = "chunkCopy", signature = (src, dst, *, by=None, layer=None, lane=None))]
pub fn chunk_copy<'py>(
    src: &Bound<'py, PyAny>,
    dst: Bound<'py, PyAny>,
    by: Option<&str>,
    layer: Option<i64>,
    lane: Option<i64>,
) -> PyResult<Bound<'py, PyAny>> {
    record("chunkCopy", OpKind::Copy, src, dst, control(by, layer, lane)?)
}

/// dst = dst op src, for the operator of the call. Returns dst. The keywords are chunkCopy's.
#[pyfunction]
#[pyo3(name = "chunkCopyReduce", signature = (src, dst, *, by=None, layer=None, lane=None))]
pub fn chunk_copy_reduce<'py>(
    src: &Bound<'py, PyAny>,
    dst: Bound<'py, PyAny>,
    by: Option<&str>,
    layer: Option<i64>,
    lane: Option<i64>,
) -> PyResult<Bound<'py, PyAny>> {
    record("chunkCopyReduce", OpKind::Reduce, src, dst, control(by, layer, lane)?)
}

/// What `group()` returns.
#[pyclass(frozen, module = "hcclang._core")]
pub struct Group(Py<Program>);

#[pymethods]
impl Group {
    fn __enter__(&self, py: Python<'_>) -> PyResult<()> {
        self.0.try_borrow_mut(py)?.edit().begin_group().map_err(usage)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyAny>) -> PyResult<()> {
        self.0.try_borrow_mut(_exception.py())?.edit().end_group();
        Ok(())
    }
}

/// `with group():` makes transfers happen together: all read the values from before the group.
#[pyfunction]
pub fn group(py: Python<'_>) -> PyResult<Group> {
    current(py, "group").map(|program| Group(program.unbind()))
}

/// Ends a stage: a rank starts later work only when its part of the earlier work is done.
#[pyfunction]
pub fn submit(py: Python<'_>) -> PyResult<()> {
    let mut program = current(py, "submit")?.try_borrow_mut()?;
    guarded(|| program.edit().end_stage())?.map_err(usage)
}
