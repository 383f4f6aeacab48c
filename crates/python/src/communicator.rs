//! One rank's end of a job, on NumPy's arrays.

pub mod guard;
mod ledger;
pub mod queue;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use hcclang_communicator::{
    self as core, BufferCounts, CallBuffers, CallCounts, CollectiveCall, Error, Placement,
    PluginChange,
};
use hcclang_ir::{Accumulation, CollectiveKind, DataType, Operator, UnknownName};
use hcclang_runtime::launch::RankEnv;
use hcclang_runtime::{Endpoint, Group, Listener, WaitPolicy};
use numpy::PyUntypedArray;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::algorithm::Algorithm;
use crate::arrays::with_buffers;
use crate::cluster::Cluster;
use crate::error::{CommunicatorError, usage};
use crate::json::to_json;
use crate::memory::{LongText, guarded};
use crate::plugins::PluginSetup;
use ledger::Ledger;

/// The launcher that started this process, if one did, its rank and the number of ranks.
#[pyfunction]
pub fn launched_rank() -> PyResult<Option<(&'static str, u32, u32)>> {
    Ok(RankEnv::from_environment().map_err(usage)?.map(|it| (it.launcher, it.rank, it.ranks)))
}

/// Shared memory, which NumPy views as bytes and keeps alive.
#[pyclass(frozen, module = "hcclang._core")]
pub struct Window {
    _memory: core::Window,
    address: usize,
    bytes: usize,
}

#[pymethods]
impl Window {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("shape", (self.bytes,))?;
        interface.set_item("data", (self.address, false))?;
        Ok(interface)
    }
}

/// The counts and the displacements of a V variant's input, then those of its output.
type Varied = [(Vec<u64>, Option<Vec<u64>>); 2];

fn timeout(seconds: f64) -> PyResult<Duration> {
    let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|timeout| !timeout.is_zero());
    timeout.ok_or_else(|| {
        usage(format!("timeout must be a positive number of seconds, not {seconds}"))
    })
}

/// What a signal handler raised while this rank waited.
#[derive(Clone, Default)]
pub struct Raised(Arc<Mutex<Option<PyErr>>>);

impl Raised {
    fn wait_policy(&self, seconds: f64) -> PyResult<WaitPolicy> {
        let raised = self.0.clone();
        Ok(WaitPolicy::from(timeout(seconds)?).until(move || {
            let Err(error) = Python::attach(|py| py.check_signals()) else { return false };
            *raised.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
            true
        }))
    }

    pub fn or(&self, error: Error) -> PyErr {
        let raised = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        raised.unwrap_or_else(|| {
            let ranks = match &error {
                _ if error.is_refusal() => return usage(error),
                Error::Lost { ranks, .. } | Error::Timeout { on: ranks, .. } => ranks.clone(),
                _ => Vec::new(),
            };
            CommunicatorError::new_err((error.to_string(), ranks))
        })
    }
}

#[pyclass(frozen, module = "hcclang._core")]
pub struct Communicator {
    /// `None` once it is closed.
    inner: Mutex<Option<core::Communicator>>,
    ledger: Ledger,
    pub raised: Raised,
    #[pyo3(get)]
    rank: u32,
    /// By rank.
    #[pyo3(get)]
    hosts: Vec<u32>,
}

impl Communicator {
    /// For messages between two ranks. The rank stays in the job as long as this lives.
    pub fn group(&self, py: Python<'_>) -> PyResult<Arc<Group>> {
        self.with(py, |inner| Ok(inner.group().clone()))
    }

    fn start(
        py: Python<'_>,
        timeout: f64,
        setup: Option<PluginSetup>,
        join: impl FnOnce(WaitPolicy) -> Result<Group, Error> + Send,
    ) -> PyResult<Self> {
        let raised = Raised::default();
        let wait_policy = raised.wait_policy(timeout)?;
        let (placement, environment) = setup.unwrap_or_default().split();
        let inner = py.detach(|| {
            let group = Arc::new(join(wait_policy)?);
            let placement = placement.unwrap_or_else(|| Placement::of_hosts(group.hosts()));
            core::Communicator::at(group, placement, environment)
        });
        let inner = inner.map_err(|error| raised.or(error))?;
        let (rank, hosts) = (inner.rank(), inner.group().hosts().to_vec());
        let ledger = Ledger::new(inner.group());
        Ok(Self { rank, hosts, ledger, inner: Mutex::new(Some(inner)), raised })
    }

    /// Does `work` while other threads of Python run.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut core::Communicator) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        let mut inner = self.inner.try_lock().map_err(|_| busy())?;
        let inner = inner.as_mut().ok_or_else(|| usage("the communicator is closed, or belongs to the process that this one was forked from"))?;
        let done = guarded(|| py.detach(|| work(inner)));
        // Work that has unwound may have done only a part of what the other ranks wait for.
        let done = done.inspect_err(|error| self.ledger.give_up(&reason(py, error)))?;
        done.map_err(|error| self.raised.or(error))
    }

    /// Does `work`, in which all ranks take part, as the next step of the current call.
    fn step<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut core::Communicator) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        self.ledger.require_alive()?;
        self.with(py, |inner| self.ledger.step(inner, work))
    }

    /// Makes one call of the user's, whose steps `body` takes. Whatever `body` raises, and wherever,
    /// the other ranks are not left waiting for a step.
    fn call<T>(
        &self,
        py: Python<'_>,
        name: &str,
        body: impl FnOnce() -> PyResult<T>,
    ) -> PyResult<T> {
        let _open = self.ledger.open()?;
        let result = body().and_then(|result| {
            // A call with nothing to move still has to meet the other ranks' calls.
            if self.ledger.owes_a_step() {
                self.step(py, core::Communicator::barrier)?;
            }
            Ok(result)
        });
        result.map_err(|error| match self.ledger.owes_a_step() {
            true => self.refuse(py, name, error),
            false => error,
        })
    }

    /// Fails the step that the other ranks are waiting for, and returns what to raise.
    #[cold]
    fn refuse(&self, py: Python<'_>, name: &str, error: PyErr) -> PyErr {
        let (call, reason) = (format!("{name}()"), reason(py, &error));
        // A refusal waits for the other ranks, and Ctrl-C or `sys.exit` must not.
        if is_interrupt(py, &error) {
            self.ledger.give_up(&format!("{reason} in {call}"));
            return error;
        }
        let refused = self.step(py, |inner| match inner.refuse(&call, &reason) {
            Error::Interrupted => Err(Error::Interrupted),
            _ => Ok(()),
        });
        let Err(second) = refused else { return error };
        self.ledger.give_up(&format!("{reason} in {call}"));
        if is_interrupt(py, &second) { second } else { error }
    }
}

/// Whether it is Ctrl-C, `sys.exit` or a panic, and not an ordinary error.
fn is_interrupt(py: Python<'_>, error: &PyErr) -> bool {
    !error.is_instance_of::<PyException>(py)
}

/// One line for the other ranks: the exception's text or, if it has none, its type.
fn reason(py: Python<'_>, error: &PyErr) -> String {
    let line = |text: Bound<'_, PyString>| text.to_string_lossy().lines().next().map(str::to_owned);
    let text = error.value(py).str().ok().and_then(line);
    text.or_else(|| error.get_type(py).name().ok().and_then(line)).unwrap_or_default()
}

fn busy() -> PyErr {
    usage("another thread is in a call of this communicator; make one call at a time")
}

/// Finds a main spelling at once, which is what the package passes.
fn named<T: Copy + std::str::FromStr<Err = UnknownName>>(
    name: &str,
    all: &[T],
    spelling: fn(T) -> &'static str,
) -> PyResult<T> {
    all.iter()
        .copied()
        .find(|&one| spelling(one) == name)
        .map_or_else(|| name.parse().map_err(usage), Ok)
}

#[pymethods]
impl Communicator {
    #[new]
    #[pyo3(signature = (endpoint, rank, ranks, timeout, setup=None))]
    fn new(
        py: Python<'_>,
        endpoint: &str,
        rank: u32,
        ranks: u32,
        timeout: f64,
        setup: Option<PluginSetup>,
    ) -> PyResult<Self> {
        Self::start(py, timeout, setup, |wait_policy| {
            Group::join(&endpoint.parse()?, rank, ranks, wait_policy)
        })
    }

    /// The rank that a launcher says this process is.
    #[staticmethod]
    fn launched(
        py: Python<'_>,
        endpoint: Option<&str>,
        timeout: f64,
        setup: PluginSetup,
    ) -> PyResult<Self> {
        Self::start(py, timeout, Some(setup), |wait_policy| {
            RankEnv::required()?.join(endpoint.map(str::parse).transpose()?.as_ref(), wait_policy)
        })
    }

    /// A server for each host.
    fn cluster(&self) -> PyResult<Cluster> {
        hcclang::Cluster::of_hosts(&self.hosts).map(Cluster).map_err(usage)
    }

    /// Rank 0, on a free port that `tell` is given first. `at` is the loopback interface by default.
    #[staticmethod]
    #[pyo3(signature = (tell, ranks, timeout, setup=None, at=None))]
    fn host(
        py: Python<'_>,
        tell: &Bound<'_, PyAny>,
        ranks: u32,
        timeout: f64,
        setup: Option<PluginSetup>,
        at: Option<&str>,
    ) -> PyResult<Self> {
        let endpoint = at.map_or_else(|| Ok(Endpoint::loopback()), str::parse).map_err(usage)?;
        let listener = Listener::bind(&endpoint).map_err(usage)?;
        tell.call1((listener.endpoint().to_string(),))?;
        Self::start(py, timeout, setup, |wait_policy| Group::host(listener, ranks, wait_policy))
    }

    fn close(&self) -> PyResult<()> {
        self.inner.try_lock().map(|mut inner| *inner = None).map_err(|_| busy())
    }

    /// Says that the current call has this many more steps than was known. It starts with one.
    fn add_steps(&self, steps: u64) {
        self.ledger.add_steps(steps);
    }

    /// Says what the current call's next steps are for. All ranks must say the same.
    fn label(&self, label: &str) {
        self.ledger.label(label);
    }

    /// Ends the job, for a reason that this rank's later calls will give.
    fn give_up(&self, reason: &str) {
        self.ledger.give_up(reason);
    }

    /// Raises if this rank has given up.
    fn require_alive(&self) -> PyResult<()> {
        self.ledger.require_alive()
    }

    #[pyo3(signature = (seconds=None))]
    fn barrier(&self, py: Python<'_>, seconds: Option<f64>) -> PyResult<()> {
        match seconds.map(timeout).transpose()? {
            Some(timeout) => self.step(py, |inner| inner.barrier_within(timeout)),
            None => self.step(py, core::Communicator::barrier),
        }
    }

    fn reload_plugins(&self, py: Python<'_>) -> PyResult<()> {
        self.step(py, |inner| inner.change_plugins(&PluginChange::Reload))
    }

    fn load_plugin(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.step(py, |inner| inner.change_plugins(&PluginChange::Load(path)))
    }

    fn unload_plugin(&self, py: Python<'_>, name: String) -> PyResult<()> {
        self.step(py, |inner| inner.change_plugins(&PluginChange::Unload(name)))
    }

    /// As JSON.
    fn plugins(&self, py: Python<'_>) -> PyResult<LongText> {
        to_json(&hcclang::PluginReport::from(self.with(py, |inner| Ok(inner.plugins()))?))
            .map_err(usage)
    }

    fn last_algorithm(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.with(py, |inner| Ok(inner.last_algorithm().map(str::to_owned)))
    }

    fn window(&self, py: Python<'_>, bytes: usize) -> PyResult<Window> {
        let mut memory = self.step(py, |inner| inner.window(bytes))?;
        Ok(Window { address: memory.as_mut_ptr().expose_provenance(), bytes, _memory: memory })
    }

    /// Makes a call, or that many in a row. Returns the seconds that many took, 0 for a single one,
    /// or `None` and does nothing if the arrays are not plain enough.
    #[expect(
        clippy::too_many_arguments,
        reason = "a tuple or keywords would cost more than a small call"
    )]
    #[pyo3(signature = (kind, data, out, dtype, op, root, count, varied, algorithm, accumulate=None, repeats=None, /))]
    fn run(
        &self,
        py: Python<'_>,
        kind: &str,
        data: Option<&Bound<'_, PyUntypedArray>>,
        out: Option<&Bound<'_, PyUntypedArray>>,
        dtype: &str,
        op: &str,
        root: u32,
        count: u64,
        varied: Option<Varied>,
        algorithm: Option<&Algorithm>,
        accumulate: Option<&str>,
        repeats: Option<u64>,
    ) -> PyResult<Option<f64>> {
        let sizes = varied.as_ref().map_or(CallCounts::Count(count), |sides| {
            let [input, output] = sides
                .each_ref()
                .map(|(counts, starts)| BufferCounts { counts, displacements: starts.as_deref() });
            CallCounts::Varied { input, output }
        });
        let operation = CollectiveCall {
            kind: named(kind, CollectiveKind::ALL, CollectiveKind::name)?,
            root,
            dtype: named(dtype, DataType::ALL, DataType::name)?,
            op: named(op, Operator::ALL, Operator::name)?,
            accumulate: accumulate.map_or(Ok(Accumulation::Native), str::parse).map_err(usage)?,
            sizes,
            algorithm: algorithm.map(|algorithm| &algorithm.inner),
        };
        let mut wrong_plan = None;
        let call = |mut buffers: CallBuffers| {
            self.step(py, |inner| {
                let done = match repeats {
                    None => inner.run(&operation, buffers).map(|()| 0.0),
                    Some(repeats) => {
                        let start = Instant::now();
                        let mut calls =
                            (0..repeats).map(|_| inner.run(&operation, buffers.reborrow()));
                        calls
                            .find(Result::is_err)
                            .unwrap_or(Ok(()))
                            .map(|()| start.elapsed().as_secs_f64())
                    }
                };
                if let Err(Error::WrongProgram { plan, .. }) = &done {
                    wrong_plan = Some(Arc::clone(plan));
                }
                done
            })
        };
        with_buffers(&operation, self.rank, data, out, call).transpose().map_err(|error| {
            let wrong = algorithm.zip(wrong_plan);
            wrong.and_then(|(algorithm, plan)| algorithm.check_error(py, plan)).unwrap_or(error)
        })
    }
}
