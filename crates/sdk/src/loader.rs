//! Finds a kernel's library, and loads a copy of it for each device, as each NPU has its own globals.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{Cursor, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, ReadCache, pod};
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::error::{ApiError, ApiResult, ErrorCode, ensure};
use crate::helper::dependencies;
use crate::process::Process;

/// The entry point of an AICPU kernel.
pub type KernelFn = unsafe extern "C" fn(*mut c_void) -> u32;

#[cfg(target_arch = "x86_64")]
const MACHINE: u16 = elf::EM_X86_64;
#[cfg(target_arch = "aarch64")]
const MACHINE: u16 = elf::EM_AARCH64;

/// A loaded copy. It is never unloaded, and its open file keeps its name from being reused.
struct LoadedCopy {
    name: String,
    original: PathBuf,
    device: u32,
    handle: usize,
    _file: File,
}

static LOADED: Mutex<Vec<LoadedCopy>> = Mutex::new(Vec::new());
static ADOPTED: Mutex<BTreeMap<PathBuf, Arc<[u8]>>> = Mutex::new(BTreeMap::new());

/// The original of the copy that the dynamic loader knows by this name.
pub fn original(name: &str) -> Option<PathBuf> {
    LOADED.lock().iter().find(|copy| copy.name == name).map(|copy| copy.original.clone())
}

pub fn is_original(library: &Path) -> bool {
    LOADED.lock().iter().any(|copy| copy.original == library)
}

/// Whether the process has a library of this name.
pub fn is_loaded(name: &CStr) -> bool {
    // SAFETY: this loads nothing, and the handle is given back at once.
    unsafe {
        let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        !handle.is_null() && libc::dlclose(handle) == 0
    }
}

/// Searches next to the caller's own library, on the library path, and around the descriptor.
pub fn find(name: &str, descriptor: &Path, caller: Option<&Path>) -> ApiResult<PathBuf> {
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let config = descriptor.parent().unwrap_or(descriptor);
    let installed = [".", "../kernel", "../kernel/aicpu_kernels_device", "../../lib64"];
    let folders: Vec<PathBuf> = (caller.and_then(Path::parent).map(Path::to_owned).into_iter())
        .chain(std::env::split_paths(&search_path).filter(|folder| folder.is_dir()))
        .chain(installed.map(|folder| config.join(folder)))
        .collect();
    let mut found = folders.iter().filter_map(|folder| folder.join(name).canonicalize().ok());
    found.find(|path| path.is_file()).ok_or_else(|| {
        let folders = Vec::from_iter(folders.iter().map(|folder| folder.to_string_lossy()));
        ApiError::new(ErrorCode::NotFound, format!("{name} is in none of {}", folders.join(", ")))
    })
}

/// Gives a library that the program holds in memory a path, by which the other functions here know
/// it. A recording keeps it as a file, for its line tables.
pub fn adopt(bytes: &[u8]) -> ApiResult<PathBuf> {
    let folder = Process::get()?.settings.record.clone();
    let name = format!("kernels-{:016x}.o", FxBuildHasher.hash_one(bytes));
    let (path, mut adopted) = (folder.clone().unwrap_or_default().join(name), ADOPTED.lock());
    if let Entry::Vacant(new) = adopted.entry(path.clone()) {
        // All ranks write the same bytes, so none may truncate the file.
        let keep = || File::options().write(true).create(true).truncate(false).open(&path);
        folder.map_or(Ok(()), |_| keep()?.write_all(bytes)).map_err(|error| {
            ApiError::new(ErrorCode::File, format!("cannot write {}: {error}", path.display()))
        })?;
        new.insert(bytes.into());
    }
    Ok(path)
}

/// An AICPU kernel of the device's copy of a library.
pub fn entry(library: &Path, device: u32, name: &str) -> ApiResult<KernelFn> {
    // SAFETY: the descriptor says that the symbol is a kernel.
    Ok(unsafe { std::mem::transmute::<*mut c_void, KernelFn>(symbol(library, device, name)?) })
}

/// The address of a function in the device's copy of a library.
pub fn symbol(library: &Path, device: u32, symbol: &str) -> ApiResult<*mut c_void> {
    let blame = |cause| ApiError::new(ErrorCode::File, format!("{}: {cause}", library.display()));
    let is_ours = |copy: &&LoadedCopy| copy.device == device && copy.original == library;
    let known = LOADED.lock().iter().find(is_ours).map(|copy| copy.handle);
    // The library's constructors may call us, so it is loaded without the lock.
    let handle = known.map_or_else(|| load(library, device).map_err(blame), Ok)?;
    let name = CString::new(symbol).unwrap_or_default();
    // SAFETY: the handle is open.
    let address = unsafe { libc::dlsym(handle as *mut c_void, name.as_ptr()) };
    ensure!(!address.is_null(), NotFound, "{} has no extern \"C\" {symbol}", library.display());
    Ok(address)
}

/// Loads a copy of a library. In a plugin's helper, the library must pass the allow-list first.
fn load(library: &Path, device: u32) -> Result<usize, Box<dyn std::error::Error>> {
    let adopted = ADOPTED.lock().get(library).cloned();
    let bytes = match adopted {
        Some(bytes) => private_image(Cursor::new(bytes))?,
        None => private_image(File::open(dependencies::admit(library)?)?)?,
    };
    let mut file = File::from(memfd_create("hcclang-kernel", MemfdFlags::CLOEXEC)?);
    file.write_all(&bytes)?;
    let name = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
    dependencies::admit_dependencies_uncached(name.as_ref())?;
    let path = CString::new(name.clone())?;
    // SAFETY: running this library is what the program asked for. An error is a string.
    let handle = unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        if handle.is_null() {
            let error = CStr::from_ptr(libc::dlerror()).to_string_lossy();
            return Err(error.trim_start_matches(&format!("{name}: ")).into());
        }
        handle as usize
    };
    LOADED.lock().push(LoadedCopy {
        name,
        original: library.to_owned(),
        device,
        handle,
        _file: file,
    });
    Ok(handle)
}

/// The bytes of a library, changed so that it uses its own definitions. The loader would otherwise
/// prefer the host library's of the same name, and share the statics of inline functions among the
/// copies.
fn private_image(mut file: impl Read + Seek) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let cache = &ReadCache::new(&mut file);
    let header = FileHeader64::<Endianness>::parse(cache)?;
    let endian = header.endian()?;
    if header.e_machine(endian) != MACHINE {
        return Err("it is for another processor; build it with this toolkit's compiler".into());
    }
    let mut sections = header.section_headers(endian, cache)?.iter();
    let table = sections.find(|section| section.sh_type(endian) == elf::SHT_DYNSYM);
    let (start, size) =
        table.and_then(|table| table.file_range(endian)).ok_or("it has no symbols")?;
    // Most of a library may be debug information. A recording takes that from the original, and only
    // a debugger needs it in the copy.
    let segments = header.program_headers(endian, cache)?.iter().map(|it| it.file_range(endian));
    let loaded = segments.map(|(start, size)| start.saturating_add(size)).max();
    let is_recorded = Process::get().is_ok_and(|process| process.event_log.is_on());
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(loaded.filter(|_| is_recorded).unwrap_or(u64::MAX)).read_to_end(&mut bytes)?;

    let table = bytes.get_mut(start as usize..start.saturating_add(size) as usize);
    let symbols: &mut [Sym64<Endianness>] =
        table.and_then(|table| pod::slice_from_all_bytes_mut(table).ok()).ok_or("it is damaged")?;
    for symbol in symbols.iter_mut().filter(|symbol| symbol.st_shndx.get(endian) != elf::SHN_UNDEF)
    {
        if symbol.st_bind() == elf::STB_GNU_UNIQUE {
            symbol.set_st_info(elf::STB_WEAK, symbol.st_type());
        }
        if symbol.st_visibility() == elf::STV_DEFAULT {
            symbol.st_other |= elf::STV_PROTECTED;
        }
    }
    Ok(bytes)
}
