//! The toolkit and the programs with which `emulate` builds and calls an operator.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use hcclang_ir::Interrupt;
use include_dir::{Dir, DirEntry, include_dir};

use crate::cache::{self, CachedFolder, unwritable};
use crate::command::{Environment, arguments, run_tool, which};
use crate::digest::cache_key;
use crate::error::Result;
use crate::toolkit::{self, Installation, install_toolkit};

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/tools");

/// The programs that `tools/compiler.sh` stands in for.
const WRAPPED: [&str; 7] = ["cc", "c++", "gcc", "g++", "clang", "clang++", "strip"];

/// A toolkit, compiler wrappers that keep source lines, the caller of operators, the tracer of
/// builds, and a tuner plugin for HCCL.
#[derive(Debug)]
pub struct Tools {
    folder: CachedFolder,
    cmake_folder: Option<PathBuf>,
}

impl Tools {
    /// Takes them from the cache, or builds them.
    pub fn get(installation: &Installation, interrupt: &Interrupt) -> Result<Self> {
        let programs = WRAPPED.into_iter().filter_map(which).chain([installation.find_library()?]);
        let versions = Vec::from_iter(programs.map(|path| {
            let modified = path.metadata().ok().map(|it| (it.mtime(), it.mtime_nsec(), it.len()));
            (path.into_os_string(), modified)
        }));
        let key = cache_key(&(versions, contents(&SOURCES), contents(&toolkit::FILES)));
        let fill = |folder: &Path| build(folder, installation, interrupt);
        let folder = cache::TOOLS.get(&key, &|_| true, &fill)?;
        Ok(Self { folder, cmake_folder: installation.cmake_folder.clone() })
    }

    /// `toolkit`, `caller`, `tracer`, `tuner_probe.so`, or `src` for the files of the `tools` folder.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path.join(name)
    }

    /// For building and running with `home` as the toolkit.
    pub(crate) fn environment(&self, home: &Path) -> Environment {
        self.environment_with(home, &[home.join("opp/vendors/cust/lib64"), home.join("lib64")])
    }

    /// The same, with these folders first on the library path.
    pub(crate) fn environment_with(&self, home: &Path, libraries: &[PathBuf]) -> Environment {
        let mut environment = Environment::from_iter(std::env::vars_os());
        for name in ["ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_AICPU_PATH"] {
            environment.insert(name.into(), home.into());
        }
        environment.insert("ASCEND_OPP_PATH".into(), home.join("opp").into());
        let mut programs = vec![self.path("bin"), home.join(toolkit::ASCENDC_TOOLS)];
        programs.extend(self.cmake_folder.clone());
        for (name, folders) in [
            ("PATH", &programs[..]),
            ("LD_LIBRARY_PATH", libraries),
            ("CMAKE_PREFIX_PATH", &[home.join(toolkit::ASCENDC_CMAKE)]),
        ] {
            let value = environment.entry(name.into()).or_default();
            let parts = folders.iter().map(|folder| folder.as_os_str()).chain([&**value]);
            *value =
                Vec::from_iter(parts.filter(|part| !part.is_empty())).join(&OsString::from(":"));
        }
        // An outer make's -i or -n would leave a stale library to be judged.
        environment.remove(&OsString::from("MAKEFLAGS"));
        // For a compiler that is named by its path, and so bypasses the wrappers.
        for name in ["CFLAGS", "CXXFLAGS"] {
            environment.entry(name.into()).or_default().push(" -g1 -fno-optimize-sibling-calls");
        }
        environment
    }
}

/// The name and text of each embedded file.
fn contents(folder: &'static Dir) -> Vec<(Option<&'static str>, Option<&'static str>)> {
    let of_entry = |entry: &'static DirEntry| match entry {
        DirEntry::Dir(inner) => contents(inner),
        DirEntry::File(file) => vec![(file.path().to_str(), file.contents_utf8())],
    };
    folder.entries().iter().flat_map(of_entry).collect()
}

fn build(folder: &Path, installation: &Installation, interrupt: &Interrupt) -> Result {
    install_toolkit(&folder.join("toolkit"), true, installation, interrupt)?;
    let write = || {
        fs::create_dir(folder.join("src"))?;
        SOURCES.extract(folder.join("src"))?;
        fs::set_permissions(folder.join("src/compiler.sh"), Permissions::from_mode(0o755))?;
        fs::create_dir(folder.join("bin"))?;
        let mut present = WRAPPED.into_iter().filter(|name| which(name).is_some());
        present.try_for_each(|name| symlink("../src/compiler.sh", folder.join("bin").join(name)))
    };
    write().map_err(unwritable(folder))?;
    let line =
        "-O1 -std=c++17 src/caller.cc -o caller -Itoolkit/include -Ltoolkit/lib64 -lhcomm -ldl";
    let failure = "the program that calls operators cannot be built";
    run_tool("g++", &arguments(line), folder, failure, interrupt)?;
    let line = "-shared -fPIC src/tuner_probe.c -o tuner_probe.so";
    run_tool("gcc", &arguments(line), folder, "the tuner plugin cannot be built", interrupt)?;
    let failure = "the program that traces builds cannot be built";
    run_tool("gcc", &arguments("-O1 src/tracer.c -o tracer"), folder, failure, interrupt).map(drop)
}
