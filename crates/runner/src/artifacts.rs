//! Installs what a build made where a test program and the toolkit look for it.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use hcclang_files::FileError;
use hcclang_ir::Interrupt;
use regex_lite::Regex;
use walkdir::WalkDir;

use crate::cache::unwritable;
use crate::command::run_tool;
use crate::entry_point::{Export, Exports, HCCL_LIBRARY};
use crate::error::Result;

/// The shared libraries in these folders.
pub fn find_libraries(folders: &[&Path]) -> Vec<PathBuf> {
    let mut found = Vec::from_iter(folders.iter().flat_map(|folder| files_in(folder, "so")));
    // A shim only forwards to the operator and to HCCL, and is for the user to put on the path.
    found.retain(|path| !path.ends_with(Path::new("shim").join(HCCL_LIBRARY)));
    latest_of_each_name(found)
}

/// The AIV kernels in these folders. The toolkit's linker makes shared libraries of them, by which
/// they differ from the other files that end in `.o`.
pub fn find_kernel_objects(folders: &[&Path]) -> Vec<PathBuf> {
    const SHARED_LIBRARY: [u8; 2] = 3_u16.to_ne_bytes();
    let is_linked = |path: &PathBuf| {
        let mut header = [0; 18];
        let is_read =
            fs::File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok();
        is_read && header.starts_with(b"\x7fELF") && header.ends_with(&SHARED_LIBRARY)
    };
    let objects = folders.iter().flat_map(|folder| files_in(folder, "o"));
    latest_of_each_name(objects.filter(is_linked).collect())
}

/// Links files into a folder, under their own names.
pub fn link_files(files: &[PathBuf], folder: &Path) -> Result {
    let link = |file: &PathBuf| symlink(file, folder.join(file.file_name().unwrap_or_default()));
    fs::create_dir_all(folder)
        .and_then(|()| files.iter().try_for_each(link))
        .map_err(unwritable(folder))
}

/// Of several files with one name, the latest is the one that was installed.
pub fn latest_of_each_name(mut found: Vec<PathBuf>) -> Vec<PathBuf> {
    found.sort_by_cached_key(|path| path.metadata().ok().map(|it| (it.ctime(), it.ctime_nsec())));
    let mut latest: Vec<PathBuf> = Vec::new();
    for path in found {
        match latest.iter_mut().find(|known| known.file_name() == path.file_name()) {
            Some(known) => *known = path,
            None => latest.push(path),
        }
    }
    latest
}

/// Links the libraries into the vendor's folder, and lists their C functions.
pub fn install_libraries(
    libraries: &[PathBuf],
    vendor: &Path,
    interrupt: &Interrupt,
) -> Result<Exports> {
    link_files(libraries, &vendor.join("lib64"))?;
    let mut exports = Exports::default();
    let function = Regex::new(r"(\w+) T ([A-Za-z]\w*)").expect("the pattern is valid");
    for library in libraries {
        let name = library.file_name().unwrap_or_default();
        let arguments = ["-D".as_ref(), "--defined-only".as_ref(), library.as_os_str()];
        let failure = format!("{}: cannot list its symbols", name.display());
        for found in
            function.captures_iter(&run_tool("nm", &arguments, vendor, &failure, interrupt)?)
        {
            let (library, address) = (library.into(), found[1].to_owned());
            exports.0.insert(found[2].to_owned(), Export { library, address, takes_bytes: false });
        }
    }
    Ok(exports)
}

/// Copies the descriptors of AICPU kernels. A kernel is no operator, so it is taken off `exports`.
pub fn install_descriptors(source: &Path, vendor: &Path, exports: &mut Exports) -> Result {
    let kernel = Regex::new(r#""functionName"\s*:\s*"(\w+)""#).expect("the pattern is valid");
    for path in files_in(source, "json") {
        let content = fs::read(&path).map_err(FileError::reading(&path))?;
        if memchr::memmem::find(&content, br#""kernelSo""#).is_some() {
            let copy = vendor.join("aicpu/config").join(path.file_name().unwrap_or_default());
            fs::write(&copy, &content).map_err(unwritable(&copy))?;
            for found in kernel.captures_iter(&String::from_utf8_lossy(&content)) {
                exports.0.remove(&found[1]);
            }
        }
    }
    Ok(())
}

/// Copies a folder's files into another folder, which may exist.
pub fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from).follow_links(true) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        match entry.file_type().is_dir() {
            true => fs::create_dir_all(copy)?,
            false => drop(fs::copy(entry.path(), copy)?),
        }
    }
    Ok(())
}

/// The files with this extension, at any depth.
pub fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let is_wanted = |path: &PathBuf| path.extension() == Some(extension.as_ref()) && path.is_file();
    entries.map(walkdir::DirEntry::into_path).filter(is_wanted).collect()
}
