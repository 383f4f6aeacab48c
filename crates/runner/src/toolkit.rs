//! Writes the emulated toolkit into a folder, or brings one up to date.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use hcclang_files::{FileError, lock_folders, read_text, require_writable_folder, write_text};
use hcclang_ir::Interrupt;
use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::command::{arguments, run_tool, which};
use crate::digest::sha256;
use crate::error::{Result, refused};

/// The headers, and the sources of the two small libraries that are compiled on the user's machine.
pub static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../toolkit");

/// Lists what was written, so that an update can tell which files the user has edited.
pub const MANIFEST: &str = ".hcclang-sdk.json";
const MAX_MANIFEST_BYTES: u64 = 64 << 20;
const LIBRARY: &str = "lib64/libhcomm.so";
const LIBRARY_VARIABLE: &str = "HCCLANG_TOOLKIT_LIBRARY";
/// Each name is a link to the one library, so that a process has its state once.
const HOST_LIBRARIES: &str = "acl_rt ascend_dump ascendalog ascendc_runtime ascendcl c_sec \
    ccl_kernel error_manager graph graph_base hccl_fwk mmpa msprofiler profapi profimpl register runtime \
    tsdclient unified_dlog";
const DEVICE_LIBRARIES: &str = "c_sec ccl_kernel mmpa unified_dlog";
/// CMake's modules for CANN insist on these, although nothing links them.
const EMPTY_ARCHIVES: &str = "c_sec mmpa";
/// The files and folders by which those modules find packages that are not emulated.
const ABSENT_HEADERS: &str = "include/graph/graph.h \
    include/kernel_tiling/kernel_tiling.h pkg_inc/aicpu/aicpu_engine_struct.h \
    pkg_inc/aicpu/aicpu_schedule/absent.h pkg_inc/aicpu/common/absent.h \
    pkg_inc/asc/hccl/internal/hccl_tiling_msg.h pkg_inc/dump/absent.h pkg_inc/mmpa/mmpa_api.h \
    pkg_inc/mmpa/sub_inc/absent.h pkg_inc/profiling/aprof_pub.h \
    pkg_inc/runtime/runtime/rts/absent.h pkg_inc/toolchain/absent.h";
/// The packages whose versions HCCL's build checks.
const PACKAGES: &str = "asc-devkit bisheng-compiler hcomm metadef runtime";
const CROSS_TOOLS: &str = "g++ gcc ar ld nm objcopy objdump ranlib strip";
/// The folder of the stand-ins for AscendC's compiler and linker.
pub const ASCENDC_TOOLS: &str = "tools/ccec_compiler/bin";
/// Where `find_package(ASC)` must look.
pub const ASCENDC_CMAKE: &str = "compiler/tikcpp/ascendc_kernel_cmake";
/// The further names of what serves AscendC, each with its target.
const ASCENDC_LINKS: [(&str, &str); 5] = [
    ("tools/ccec_compiler/bin/ccec", "src/ccec.sh"),
    ("tools/ccec_compiler/bin/bisheng", "src/bisheng.sh"),
    ("tools/ccec_compiler/bin/ld.lld", "src/ld.lld.sh"),
    ("tools/tikcpp/tikcfw/kernel_operator.h", "asc/include/kernel_operator.h"),
    ("tools/tikcpp/tikcfw/interface", "asc/include/basic_api"),
];

/// Where this installation of HCCLang keeps the programs that cannot be embedded.
#[derive(Debug, Clone, Default)]
pub struct Installation {
    /// The toolkit's library, which `cargo build -p hcclang-sdk` makes as `libhcomm.so`. By
    /// default, the file that `HCCLANG_TOOLKIT_LIBRARY` names.
    pub library: Option<PathBuf>,
    /// A folder that has `cmake`, to put first on a build's `PATH`.
    pub cmake_folder: Option<PathBuf>,
}

impl Installation {
    pub(crate) fn find_library(&self) -> Result<PathBuf> {
        let named = || std::env::var_os(LIBRARY_VARIABLE).filter(|path| !path.is_empty());
        let library = self.library.clone().or_else(|| named().map(PathBuf::from));
        let library = library.ok_or_else(|| {
            refused(format_args!(
                "the toolkit's library is not given; build it with `cargo build -p hcclang-sdk`, \
                 and set {LIBRARY_VARIABLE} to the path of libhcomm.so"
            ))
        })?;
        hcclang_files::require_file(&library, u64::MAX)?;
        Ok(library)
    }
}

#[derive(Serialize, Deserialize)]
struct ToolkitManifest {
    version: u32,
    /// The fingerprint of each file.
    files: BTreeMap<String, String>,
}

/// Writes a toolkit into `home`, an absolute path. Returns the files that were kept because the
/// user has edited them; `force` replaces those too.
pub fn install_toolkit(
    home: &Path,
    force: bool,
    installation: &Installation,
    interrupt: &Interrupt,
) -> Result<Vec<String>> {
    if !cfg!(target_env = "gnu") {
        return Err(refused("the emulated toolkit needs Linux with glibc"));
    }
    if home.as_os_str().as_encoded_bytes().contains(&b':') {
        let cause = "LD_LIBRARY_PATH cannot hold a folder with ':' in its name";
        return Err(FileError::new(home, cause).into());
    }
    let library = installation.find_library()?;
    require_writable_folder(home)?;
    let stage = fs::create_dir_all(home).and_then(|()| TempDir::with_prefix_in(".hcclang-", home));
    let stage = stage.map_err(FileError::writing(home))?;
    write_files(stage.path(), &library).map_err(FileError::writing(home))?;
    let link_options = "-Llib64 -lhcomm -Wl,-soname,libhccl.so,-rpath,$ORIGIN";
    for (compiler, library, sources) in [
        ("gcc", "libhccl.so", &*format!("-Iinclude src/hccl.c {link_options}")),
        ("g++", "libhcclang_catch.so", "src/catch.cc"),
        ("gcc", "libhcclang_messages.so", "src/messages.c -ldl"),
    ] {
        if which(compiler).is_none() {
            return Err(refused(format_args!(
                "the toolkit needs {compiler}, which is not on the PATH"
            )));
        }
        let line = format!("-shared -fPIC -O2 -o lib64/{library} {sources}");
        let failure = format!("{compiler} could not build {library}");
        run_tool(compiler, &arguments(&line), stage.path(), &failure, interrupt)?;
    }
    let _locks = lock_folders(&[home], interrupt)?;
    move_into_place(stage.path(), home, force)
}

fn write_files(stage: &Path, library: &Path) -> io::Result<()> {
    let link = |name: String, target: &str| {
        let path = stage.join(&name);
        let folder = path.parent().unwrap_or(stage);
        fs::create_dir_all(folder)?;
        symlink(hcclang_files::relative_to(&stage.join(target), folder), &path)
    };
    FILES.extract(stage)?;
    for script in ["src/hcc.sh", "src/ccec.sh", "src/bisheng.sh", "src/ld.lld.sh"] {
        fs::set_permissions(stage.join(script), Permissions::from_mode(0o755))?;
    }
    for (name, target) in ASCENDC_LINKS {
        link(name.to_owned(), target)?;
    }
    fs::create_dir(stage.join("lib64"))?;
    io::copy(&mut fs::File::open(library)?, &mut fs::File::create(stage.join(LIBRARY))?)?;
    for name in HOST_LIBRARIES.split(' ') {
        link(format!("lib64/lib{name}.so"), LIBRARY)?;
    }
    for folder in ["devlib/device", "lib64/device/lib64"] {
        for name in DEVICE_LIBRARIES.split(' ') {
            link(format!("{folder}/lib{name}.so"), LIBRARY)?;
        }
    }
    for name in EMPTY_ARCHIVES.split(' ') {
        fs::write(stage.join(format!("lib64/lib{name}.a")), "!<arch>\n")?;
    }
    for name in ABSENT_HEADERS.split(' ') {
        link(name.to_owned(), "src/absent.h")?;
    }
    for name in PACKAGES.split(' ') {
        link(format!("share/info/{name}/version.info"), "src/version.info")?;
    }
    for name in ["channel", "primitives", "res_defs"] {
        link(format!("include/hccl/hcomm_{name}.h"), &format!("include/hcomm/hcomm_{name}.h"))?;
    }
    CROSS_TOOLS.split(' ').try_for_each(|tool| {
        link(format!("toolkit/toolchain/hcc/bin/aarch64-target-linux-gnu-{tool}"), "src/hcc.sh")
    })
}

fn fingerprint(path: &Path) -> io::Result<Option<String>> {
    Ok(match path.symlink_metadata() {
        Ok(found) if found.is_symlink() => Some(format!("link to {}", path.read_link()?.display())),
        Ok(found) if found.is_file() => Some(sha256(&fs::read(path)?)),
        Ok(_) => Some("not a file".to_owned()),
        Err(_) => None,
    })
}

fn written_before(home: &Path) -> Result<BTreeMap<String, String>> {
    let path = home.join(MANIFEST);
    if !path.exists() {
        return Ok(BTreeMap::new());
    }
    match read_text(&path, MAX_MANIFEST_BYTES).map(|text| serde_json::from_str(&text)) {
        Ok(Ok(ToolkitManifest { version: 1, files })) => Ok(files),
        _ => {
            Err(FileError::new(&path, "not version 1 of the toolkit's list of files; use --force")
                .into())
        }
    }
}

/// Moves the staged files into place, except over edited files, which it returns.
fn move_into_place(stage: &Path, home: &Path, force: bool) -> Result<Vec<String>> {
    let before = if force { BTreeMap::new() } else { written_before(home)? };
    let mut files = BTreeMap::new();
    for entry in WalkDir::new(stage).into_iter().flatten().filter(|it| !it.file_type().is_dir()) {
        let name = entry.path().strip_prefix(stage).unwrap_or(entry.path());
        let wanted = fingerprint(entry.path()).map_err(FileError::writing(home))?;
        files.insert(name.display().to_string(), wanted.unwrap_or_default());
    }
    let (mut kept, mut outdated) = (Vec::new(), Vec::new());
    for (name, wanted) in &files {
        match fingerprint(&home.join(name)).map_err(FileError::writing(home))? {
            Some(found) if found == *wanted => {}
            Some(found) if !force && before.get(name) != Some(&found) => kept.push(name.clone()),
            _ => outdated.push(name),
        }
    }
    if let Some(first) = kept.first().filter(|_| before.is_empty()) {
        let cause = "hcclang did not write this; choose another folder, or use --force";
        return Err(FileError::new(&home.join(first), cause).into());
    }
    for name in outdated {
        let path = home.join(name);
        fs::create_dir_all(path.parent().unwrap_or(home))
            .and_then(|()| fs::rename(stage.join(name), &path))
            .map_err(FileError::writing(home))?;
    }
    let mut text = Vec::new();
    let formatter = serde_json::ser::PrettyFormatter::with_indent(b" ");
    let mut writer = serde_json::Serializer::with_formatter(&mut text, formatter);
    ToolkitManifest { version: 1, files }.serialize(&mut writer).map_err(refused)?;
    write_text(&home.join(MANIFEST), &(String::from_utf8_lossy(&text) + "\n"))?;
    Ok(kept)
}
