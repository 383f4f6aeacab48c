//! Runs an operator on every rank, or a user's program, while the toolkit records.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use hcclang_files::FileError;
use hcclang_ir::{Interrupt, Rank};
use hcclang_recording::event::LateRead;
use hcclang_recording::{DebugInfo, Ending, JudgeError, Recording, Settings, Stop};
use hcclang_runtime::supervisor::{Signal, Supervisor};
use regex_lite::Regex;
use tempfile::TempDir;

use crate::build::Build;
use crate::call_script::{Calls, call_script};
use crate::command::{Environment, command_in, spawn};
use crate::entry_point::EntryPoint;
use crate::error::{Result, refused};
use crate::hang_detector::{HangDetector, RunState, TIMEOUTS_WHILE_MOVING, log_bytes};
use crate::memory::{address_space_limit, out_of_memory_kills, require_memory};
use crate::toolkit;
use crate::tools::Tools;
use crate::tuner_probe::{CostTable, cost_tables};

/// How much is shown of what a rank printed before its call failed to start.
const ERROR_OUTPUT_BYTES: u64 = 2000;

/// The library that records what hosts send each other.
const MESSAGE_RECORDER: &str = "libhcclang_messages.so";

/// What all runs of one `emulate` share. Several may go on at once.
#[derive(Debug)]
pub struct Runner<'a> {
    /// The toolkit and the caller.
    pub tools: &'a Tools,
    /// The project, if there is one.
    pub build: Option<&'a Build>,
    /// The seconds without a call of the toolkit after which code hangs.
    pub timeout: f64,
    /// Further settings of the toolkit, such as its topology.
    pub variables: Vec<(String, OsString)>,
}

/// A run that is over. Its files are removed when this is dropped.
#[derive(Debug)]
pub struct Run {
    /// The folder of the toolkit's logs.
    pub logs: PathBuf,
    /// How it ended.
    pub ending: Ending,
    folder: TempDir,
    kills_before: i64,
}

/// A generated operator's reason to leave a call to HCCL.
#[derive(Debug, Clone)]
pub struct Handover {
    /// The function that was called.
    pub function: String,
    /// Why it does not serve the call.
    pub reason: String,
}

impl Runner<'_> {
    /// Calls an operator on every rank, each in a process of `tools/caller.cc`.
    pub fn call(&self, entry: &EntryPoint, calls: &Calls, interrupt: &Interrupt) -> Result<Run> {
        let (mut run, ranks) = (Run::new()?, calls.case.layout.collective().ranks());
        let mut period = 0;
        if calls.data {
            require_memory(&calls.case.layout, interrupt)?;
            let samples = calls.case.samples(calls.accumulation, interrupt);
            interrupt.poll()?;
            let values;
            (period, values) = samples.map_err(refused)?;
            for (rank, (input, output)) in (0..).zip(values.inputs.into_iter().zip(values.outputs))
            {
                run.write("samples", rank, &[input, output].concat())?;
            }
        }
        for rank in 0..ranks {
            run.write("script", rank, call_script(entry, calls, rank, period)?.as_bytes())?;
        }

        let (mut environment, folder) = (self.environment(&run, calls.data), run.folder.path());
        environment
            .extend(calls.late_read.map(|it| (LateRead::VARIABLE.into(), it.to_string().into())));
        self.build.map_or(Ok(()), |build| build.link_kernel_objects(folder))?;
        let mut supervisor = Supervisor::default();
        for rank in 0..ranks {
            let mut command = command_in(self.tools.path("caller"), &environment);
            command.arg(folder).arg(rank.to_string()).arg(&entry.library).current_dir(folder);
            spawn(&mut supervisor, command, &run.create_output(rank)?)?;
        }
        // A caller leaves a file that says how it ended, and stays, as its peers may still need it.
        let ranks_with =
            |outcome| Vec::from_iter((0..ranks).filter(|&it| run.file(outcome, it).exists()));
        let mut failures = Vec::new();
        let mut state = |supervisor: &mut Supervisor| {
            let failed = ranks_with("failed").len();
            if failed + ranks_with("done").len() == ranks as usize {
                return RunState::Over;
            }
            let ended = supervisor.reap().iter().filter_map(|it| Some((it.pid, code(it.status?))));
            failures = ended.collect();
            let is_well = failed == 0 && failures.is_empty() && ranks_with("error").is_empty();
            if is_well { RunState::Running } else { RunState::Failing }
        };
        let detector =
            HangDetector { logs: &run.logs, timeout: self.timeout, max_bytes: calls.max_log_bytes };
        let stop = detector.watch(&mut supervisor, &mut state, interrupt)?;
        drop(supervisor);
        if let Some(&rank) = ranks_with("error").first() {
            return Err(refused(run.startup_error(entry, rank)));
        }
        let stop = stop.or(ranks_with("failed").first().map(|_| Stop::Stuck));
        run.ending = Ending { stop, failures };
        Ok(run)
    }

    /// Runs a program with its arguments, in strict mode with this seed. Its output counts as that of
    /// rank 0.
    pub fn run_program(
        &self,
        program: &OsStr,
        arguments: &[OsString],
        data: bool,
        seed: u64,
        interrupt: &Interrupt,
    ) -> Result<Run> {
        let mut run = Run::new()?;
        let mut environment = self.environment(&run, data);
        environment.insert(Settings::STRICT.into(), seed.to_string().into());
        // By name alone: a tool that is run without the library path then still starts.
        let operators = self.build.iter().flat_map(|build| build.exports.replacements());
        // The loader splits the list at spaces. A path spares a tool without the library path its warning.
        let recorder = self.tools.path("toolkit").join("lib64").join(MESSAGE_RECORDER);
        let has_space = recorder.as_os_str().as_encoded_bytes().contains(&b' ');
        let recorder = if has_space { MESSAGE_RECORDER.into() } else { recorder.into_os_string() };
        for library in operators.map(OsString::from).chain([recorder]) {
            let preloaded = environment.entry("LD_PRELOAD".into()).or_default();
            preloaded.push(if preloaded.is_empty() { "" } else { " " });
            preloaded.push(library);
        }
        let (mut command, mut supervisor) =
            (command_in(program, &environment), Supervisor::default());
        command.args(arguments).stdin(Stdio::inherit());
        spawn(&mut supervisor, command, &run.create_output(0)?)?;
        let mut state = |supervisor: &mut Supervisor| match supervisor.reap()[0].status {
            Some(_) => RunState::Over,
            None => RunState::Running,
        };
        let detector = HangDetector { logs: &run.logs, timeout: self.timeout, max_bytes: None };
        run.ending.stop = detector.watch(&mut supervisor, &mut state, interrupt)?;
        let child = supervisor.reap()[0];
        let status = child.status.filter(|_| run.ending.stop.is_none()).map_or(0, code);
        // Without data, a program's own comparison is bound to fail.
        if status < 0 || (status > 0 && data) {
            run.ending.failures.push((child.pid, status));
        }
        Ok(run)
    }

    /// Reads the logs of a run. Source files are named from the project, or else from here.
    pub fn read(&self, run: &Run, interrupt: &Interrupt) -> Result<Recording, JudgeError> {
        let own = DebugInfo::new(Vec::from_iter(std::env::current_dir()));
        Recording::read(&run.logs, self.build.map_or(&own, |build| &build.debug_info), interrupt)
    }

    fn environment(&self, run: &Run, data: bool) -> Environment {
        let (own, toolkit) = (std::env::var_os("ASCEND_HOME_PATH"), self.tools.path("toolkit"));
        let is_toolkit = |it: &PathBuf| it.is_absolute() && it.join(toolkit::MANIFEST).is_file();
        let mut environment = match (self.build, own.map(PathBuf::from).filter(is_toolkit)) {
            (Some(build), _) => self.tools.environment(&build.paths.home),
            // The program's operator is installed there. The library must still be this version's.
            (None, Some(own)) => {
                let libraries = [toolkit.join("lib64"), own.join("opp/vendors/cust/lib64")];
                self.tools.environment_with(&own, &libraries)
            }
            (None, None) => self.tools.environment(&toolkit),
        };
        if address_space_limit().is_some() {
            // Otherwise glibc reserves 64 MiB for each thread.
            environment.entry("MALLOC_ARENA_MAX".into()).or_insert_with(|| "1".into());
        }
        let toolkit_timeout = (self.timeout * (TIMEOUTS_WHILE_MOVING + 1.0)).min(1e6);
        let settings = [
            ("HCCLANG_RECORD", run.logs.clone().into_os_string()),
            ("HCCLANG_LOG", "1".into()),
            ("HCCLANG_NO_DATA", if data { "0" } else { "1" }.into()),
            ("HCCLANG_TIMEOUT", toolkit_timeout.to_string().into()),
        ];
        environment.extend(settings.map(|(name, value)| (name.into(), value)));
        environment.extend(self.variables.iter().map(|(name, value)| (name.into(), value.clone())));
        environment
    }
}

/// The exit status, or the signal negated.
fn code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| -status.signal().unwrap_or(0))
}

impl Run {
    fn new() -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        let folder =
            builder.prefix("hcclang-").permissions(Permissions::from_mode(0o700)).tempdir();
        let folder = folder.map_err(FileError::writing(&std::env::temp_dir()))?;
        let logs = folder.path().join("logs");
        fs::create_dir(&logs).map_err(FileError::writing(&logs))?;
        Ok(Self { logs, ending: Ending::default(), folder, kills_before: out_of_memory_kills() })
    }

    /// Whether the system seems to have killed a process for lack of memory.
    pub fn ran_out_of_memory(&self) -> bool {
        let kill = Signal::KILL.as_raw();
        self.ending.failures.iter().any(|&(_, status)| status == -kill || status == 128 + kill)
            && out_of_memory_kills() > self.kills_before
    }

    /// The size of the logs.
    pub fn log_bytes(&self) -> u64 {
        log_bytes(&self.logs).0
    }

    /// The end of what a rank has printed.
    pub fn printed(&self, rank: Rank, max_bytes: u64) -> String {
        let mut bytes = Vec::new();
        let is_cut = File::open(self.output(rank)).and_then(|mut file| {
            let start = file.metadata()?.len().saturating_sub(max_bytes);
            file.seek(SeekFrom::Start(start))?;
            file.take(max_bytes).read_to_end(&mut bytes).map(|_| start > 0)
        });
        let text = String::from_utf8_lossy(&bytes);
        match is_cut {
            Ok(true) => format!("...\n{}", text.trim_end().split_once('\n').unwrap_or_default().1),
            _ => text.trim_end().to_owned(),
        }
    }

    /// The calls of rank 0 that a generated operator has left to HCCL.
    pub fn handovers(&self) -> Vec<Handover> {
        let text = read_lossy(&self.file("handovers", 0));
        let fields = Vec::from_iter(text.split('\0'));
        let handover =
            |pair: &[&str]| Handover { function: pair[0].into(), reason: pair[1].into() };
        fields.chunks_exact(2).map(handover).collect()
    }

    /// What each rank was shown, if the run had [`Tools::tuner_probe`].
    pub fn cost_tables(&self) -> Vec<CostTable> {
        cost_tables(self.folder.path())
    }

    /// A file through which a rank's caller is told something, or answers.
    fn file(&self, name: &str, rank: Rank) -> PathBuf {
        self.folder.path().join(format!("{name}-{rank}"))
    }

    fn write(&self, name: &str, rank: Rank, content: &[u8]) -> Result {
        let path = self.file(name, rank);
        Ok(fs::write(&path, content).map_err(FileError::writing(&path))?)
    }

    fn output(&self, rank: Rank) -> PathBuf {
        self.logs.join(format!("printed-{rank}"))
    }

    fn create_output(&self, rank: Rank) -> Result<File> {
        let path = self.output(rank);
        Ok(File::create(&path).map_err(FileError::writing(&path))?)
    }

    fn startup_error(&self, entry: &EntryPoint, rank: Rank) -> String {
        let message = read_lossy(&self.file("error", rank));
        // The dynamic loader names a missing symbol only in its message.
        let missing = Regex::new(r"undefined symbol: ((?:Hccl|Hcomm|acl|_?Ccu|rt)\w+)");
        if let Some(symbol) = missing.expect("the pattern is valid").captures(&message) {
            return format!("the emulated toolkit does not implement {}", &symbol[1]);
        }
        let printed = self.printed(rank, ERROR_OUTPUT_BYTES);
        format!("{entry} cannot be called: {message}\n{printed}").trim_end().to_owned()
    }
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
