//! Builds a copy of a project against the emulated toolkit, unless a cached build is up to date.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use hcclang_files::{FileError, real_path};
use hcclang_ir::Interrupt;
use hcclang_recording::DebugInfo;
use regex_lite::Regex;

use crate::artifacts::{
    copy_folder, files_in, find_kernel_objects, find_libraries, install_descriptors,
    install_libraries, link_files,
};
use crate::build_inputs::{BuildInputs, Trace};
use crate::cache::{self, CachedFolder, unwritable};
use crate::command::{Environment, command_in, try_tool};
use crate::digest::cache_key;
use crate::entry_point::{Exports, HCCL_LIBRARY};
use crate::error::{Result, RunnerError, refused};
use crate::hccl::{self, HcclFiles};
use crate::signatures::mark_byte_counts;
use crate::sources::{Sources, under};
use crate::tools::Tools;

/// These describe the user's shell, and not the build.
const SHELL_VARIABLES: [&str; 4] = ["_", "PWD", "OLDPWD", "SHLVL"];
/// How much of a failed build's output is shown.
const ERROR_LINES: usize = 60;

/// A project that is built, and installed in a toolkit of its own.
#[derive(Debug)]
pub struct Build {
    /// The C functions of its libraries.
    pub exports: Exports,
    /// Whether it is HCCL itself, which the user has built.
    pub is_hccl: bool,
    pub(crate) paths: BuildPaths,
    pub(crate) debug_info: DebugInfo,
    _folder: CachedFolder,
}

#[derive(Debug)]
pub struct BuildPaths {
    /// The real path of the user's folder.
    pub project: PathBuf,
    /// Stands for the file system's root, so that the copy can name its neighbours as the project does.
    root: PathBuf,
    /// The copy that is built.
    pub source: PathBuf,
    /// The toolkit.
    pub home: PathBuf,
    /// CMake's build folder and install prefix, for a project that has no script.
    cmake_output: PathBuf,
    exports: PathBuf,
}

impl Build {
    /// Builds the project, unless every file and variable that its last build read is unchanged.
    /// A folder with HCCL's built libraries is taken as it is.
    pub fn get(project: &Path, tools: &Tools, interrupt: &Interrupt) -> Result<Self> {
        let real = real_path(project);
        if !real.is_dir() {
            let cause = "not a folder; `hcclang generate` makes a project of an algorithm, \
                         and a program to run comes after `--`";
            return Err(FileError::new(project, cause).into());
        }
        if let Some(files) = HcclFiles::find(&real)? {
            return Self::install_hccl(&real, &files, tools, interrupt);
        }
        if !["build.sh", "CMakeLists.txt", "Makefile"].iter().any(|it| real.join(it).is_file()) {
            return Err(
                FileError::new(project, "has no build.sh, CMakeLists.txt or Makefile").into()
            );
        }
        let sources = Sources::scan(&real, interrupt)?;
        let stamp = cache_key(&(&sources, tools.path("toolkit").as_os_str()));
        let inputs_file = format!("inputs-{stamp}");
        let is_current = |folder: &Path| {
            let environment = BuildPaths::new(&real, folder).environment(tools);
            let inputs = load::<BuildInputs>(&folder.join(&inputs_file));
            inputs.is_ok_and(|inputs| inputs.are_unchanged(&environment))
        };
        let fill = |folder: &Path| {
            let inputs =
                BuildPaths::new(&real, folder).build(folder, &sources, tools, interrupt)?;
            inputs.map_or(Ok(()), |inputs| save(&folder.join(&inputs_file), &inputs))
        };
        let folder = cache::PROJECTS.get(&cache_key(&real.as_os_str()), &is_current, &fill)?;
        Self::open(&real, folder, false)
    }

    /// Takes HCCL's built libraries from a folder, and refuses any other folder.
    pub fn of_hccl(folder: &Path, tools: &Tools, interrupt: &Interrupt) -> Result<Self> {
        let real = real_path(folder);
        let files = HcclFiles::find(&real)?.ok_or_else(|| hccl::not_found(folder))?;
        Self::install_hccl(&real, &files, tools, interrupt)
    }

    fn install_hccl(
        real: &Path,
        files: &HcclFiles,
        tools: &Tools,
        interrupt: &Interrupt,
    ) -> Result<Self> {
        let toolkit = tools.path("toolkit");
        let version = |path: &PathBuf| path.metadata().and_then(|it| it.modified()).ok();
        let versions = Vec::from_iter(files.paths().map(|path| (path.as_os_str(), version(path))));
        let fill = |folder: &Path| {
            let paths = BuildPaths::new(real, folder);
            paths.link_toolkit(&toolkit).map_err(unwritable(&paths.home))?;
            // HCCL looks for its AIV kernels there.
            link_files(&files.kernel_objects, &paths.home.join("lib64"))?;
            if let Some(descriptor) = &files.descriptor {
                let copy = paths.home.join(hccl::DESCRIPTOR_FOLDER);
                let copy = copy.join(descriptor.file_name().unwrap_or_default());
                fs::copy(descriptor, copy).map_err(FileError::reading(descriptor))?;
            }
            let vendor = paths.home.join("opp/vendors/cust");
            let mut exports = install_libraries(&files.libraries, &vendor, interrupt)?;
            // The other libraries have fallbacks and kernels under names that look like operators.
            exports.0.retain(|_, export| Path::new(&export.library).ends_with(HCCL_LIBRARY));
            save(&paths.exports, &exports.0)
        };
        let key = cache_key(&(versions, toolkit.as_os_str()));
        Self::open(real, cache::PROJECTS.get(&key, &|_| true, &fill)?, true)
    }

    /// Links the project's AIV kernels into a folder, as operators may look in the working one.
    pub(crate) fn link_kernel_objects(&self, folder: &Path) -> Result {
        link_files(&files_in(&self.paths.home.join("opp/vendors/cust/lib64"), "o"), folder)
    }

    fn open(real: &Path, folder: CachedFolder, is_hccl: bool) -> Result<Self> {
        let paths = BuildPaths::new(real, &folder.path);
        let debug_info = DebugInfo::new(vec![paths.source.clone(), paths.project.clone()]);
        Ok(Self {
            exports: Exports(load(&paths.exports)?),
            is_hccl,
            paths,
            debug_info,
            _folder: folder,
        })
    }
}

impl BuildPaths {
    fn new(project: &Path, folder: &Path) -> Self {
        let root = folder.join("source");
        Self {
            project: project.to_owned(),
            source: under(&root, project),
            root,
            home: folder.join("home"),
            cmake_output: folder.join("driven"),
            exports: folder.join("exports"),
        }
    }

    fn environment(&self, tools: &Tools) -> Environment {
        let mut environment = tools.environment(&self.home);
        environment.retain(|name, _| !SHELL_VARIABLES.iter().any(|shell| name == shell));
        environment
    }

    /// Returns what the build read, unless the build must not be used again.
    fn build(
        &self,
        folder: &Path,
        sources: &Sources,
        tools: &Tools,
        interrupt: &Interrupt,
    ) -> Result<Option<BuildInputs>> {
        self.link_toolkit(&tools.path("toolkit")).map_err(unwritable(&self.home))?;
        let is_as_scanned = sources.copy(&self.project, &self.root, interrupt)?;
        let (trace_file, environment) = (folder.join("trace"), self.environment(tools));
        // Its time is the build's start by the file system's clock, which lags behind the system's.
        let start = File::create(&trace_file).and_then(|file| file.metadata());
        let start = start.map_err(unwritable(&trace_file))?;
        let (failure, mut printed) =
            (format!("{}: the build failed", self.project.display()), String::new());
        for line in self.commands(tools) {
            let mut command = command_in(tools.path("tracer"), &environment);
            command.arg(&trace_file).args(line).current_dir(&self.source);
            match try_tool(command, &failure, interrupt)? {
                Ok(output) => printed += &output,
                Err(output) => return Err(self.error(&format!("{failure}:"), output.trim_end())),
            }
        }
        self.install(&printed, interrupt)?;
        let records = fs::read(&trace_file).map_err(FileError::reading(&trace_file))?;
        fs::remove_file(&trace_file).map_err(unwritable(&trace_file))?;
        let copies = sources.names().map(|name| self.source.join(name).into()).collect();
        let trace = Trace { records: &records, folder, sources: copies, start: &start };
        Ok(trace.inputs(&environment).filter(|_| is_as_scanned))
    }

    /// Gives the project a toolkit that shares all but `opp` and `lib64`, where it is installed.
    fn link_toolkit(&self, toolkit: &Path) -> std::io::Result<()> {
        copy_folder(&toolkit.join("opp"), &self.home.join("opp"))?;
        fs::create_dir(self.home.join("lib64"))?;
        for folder in [Path::new(""), Path::new("lib64")] {
            for entry in fs::read_dir(toolkit.join(folder))? {
                let name = folder.join(entry?.file_name());
                if !self.home.join(&name).exists() {
                    symlink(toolkit.join(&name), self.home.join(&name))?;
                }
            }
        }
        Ok(())
    }

    fn commands(&self, tools: &Tools) -> Vec<Vec<OsString>> {
        let cores = rustix::thread::sched_getaffinity(None).map_or(1, |set| set.count());
        let jobs = OsString::from(format!("-j{cores}"));
        if self.source.join("build.sh").is_file() {
            return vec![vec!["bash".into(), "build.sh".into()]];
        }
        let Ok(lists) = fs::read(self.source.join("CMakeLists.txt")) else {
            return vec![vec!["make".into(), jobs]];
        };
        let define = |name, path: &Path| {
            OsString::from_iter([format!("-D{name}=").into(), OsString::from(path)])
        };
        let settings = match self.needs_root_build(&String::from_utf8_lossy(&lists)) {
            true => vec![tools.path("src").into(), define("OPERATOR_PROJECT", &self.source)],
            false => vec![
                ".".into(),
                define("ASCEND_CANN_PACKAGE_PATH", &self.home),
                define("CMAKE_PROJECT_INCLUDE", &tools.path("src/optional_mpi.cmake")),
            ],
        };
        let (cmake, output) = (|| "cmake".into(), || OsString::from(&self.cmake_output));
        let prefix = define("CMAKE_INSTALL_PREFIX", &self.cmake_output);
        vec![
            [vec![cmake(), "-B".into(), output(), prefix, "-S".into()], settings].concat(),
            vec![cmake(), "--build".into(), output(), jobs],
            vec![cmake(), "--install".into(), output()],
        ]
    }

    /// Whether a project is for the root build of HCCL's repository, and so gets a stand-in for that
    /// build. One that only compiles AIV kernels builds by itself.
    fn needs_root_build(&self, lists: &str) -> bool {
        let [aicpu, root, kernels] = [
            r"find_package\s*\(\s*AICPU\b",
            r"find_package\s*\(\s*ASC\b|CUSTOM_OPS_OPP_",
            r"\bccec|ascendc_fatbin_library|aicore-only",
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"));
        let scripts = || ["txt", "cmake"].into_iter().flat_map(|it| files_in(&self.source, it));
        let compiles_kernels =
            |path| fs::read_to_string(path).is_ok_and(|text: String| kernels.is_match(&text));
        aicpu.is_match(lists) || (root.is_match(lists) && !scripts().any(compiles_kernels))
    }

    fn install(&self, printed: &str, interrupt: &Interrupt) -> Result {
        let libraries = find_libraries(&[&self.source, &self.cmake_output]);
        if libraries.is_empty() {
            let title = format!("{}: the build made no shared library", self.project.display());
            return Err(self.error(&title, printed));
        }
        let vendor = self.home.join("opp/vendors/cust");
        let mut exports = install_libraries(&libraries, &vendor, interrupt)?;
        link_files(
            &find_kernel_objects(&[&self.source, &self.cmake_output]),
            &vendor.join("lib64"),
        )?;
        mark_byte_counts(&mut exports, interrupt)?;
        for headers in [self.source.join("build/include"), self.cmake_output.join("include")] {
            if headers.is_dir() {
                copy_folder(&headers, &vendor.join("include")).map_err(unwritable(&vendor))?;
            }
        }
        install_descriptors(&self.source, &vendor, &mut exports)?;
        save(&self.exports, &exports.0)
    }

    /// A title, and the part of the build's output around its first error, with the user's own paths.
    fn error(&self, title: &str, printed: &str) -> RunnerError {
        let progress = Regex::new(r"^(-- |\[ *\d+%\]|g?make(\[\d+\])?: |Consolidate |Scanning )");
        let [progress, error] =
            [progress, Regex::new(r"(?i)error\b")].map(|it| it.expect("the pattern is valid"));
        let printed = printed.replace(&*self.root.to_string_lossy(), "");
        let mut lines = Vec::from_iter(printed.lines().filter(|line| !progress.is_match(line)));
        if lines.is_empty() {
            lines.extend(printed.lines());
        }
        let start = match lines.iter().position(|line| error.is_match(line)) {
            Some(first) => first.saturating_sub(10),
            None => lines.len().saturating_sub(ERROR_LINES),
        };
        let shown = lines.into_iter().skip(start).take(ERROR_LINES);
        refused(Vec::from_iter([title].into_iter().chain(shown)).join("\n"))
    }
}

fn save(path: &Path, value: &impl serde::Serialize) -> Result {
    fs::write(path, postcard::to_stdvec(value).map_err(refused)?).map_err(unwritable(path))
}

fn load<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).map_err(FileError::reading(path))?;
    Ok(postcard::from_bytes(&bytes).map_err(|error| FileError::new(path, error))?)
}
