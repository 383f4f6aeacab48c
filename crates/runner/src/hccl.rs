//! Finds HCCL's own libraries in a folder where the user has built them.

use std::path::{Path, PathBuf};

use hcclang_files::FileError;
use walkdir::WalkDir;

use crate::artifacts::{find_kernel_objects, latest_of_each_name};
use crate::entry_point::HCCL_LIBRARY;
use crate::error::Result;

/// The host's two libraries, and the two of the AICPU.
const LIBRARIES: [&str; 4] =
    [HCCL_LIBRARY, "libhccl_compat.so", "libscatter_aicpu_kernel.so", "libhccl_kernel_compat.so"];
const DESCRIPTOR: &str = "libscatter_aicpu_kernel.json";
/// Where a toolkit has that descriptor.
pub const DESCRIPTOR_FOLDER: &str = "opp/built-in/op_impl/aicpu/config";
/// A checkout of HCCL with its build has about 10,000.
const MAX_ENTRIES: usize = 200_000;

pub struct HcclFiles {
    pub libraries: Vec<PathBuf>,
    /// The toolkit's own serves if there is none.
    pub descriptor: Option<PathBuf>,
    /// Its AIV kernels, if they were built.
    pub kernel_objects: Vec<PathBuf>,
}

impl HcclFiles {
    /// Searches at any depth. Returns `None` if the folder has none of the libraries that only HCCL
    /// has; an operator's library may be a `libhccl.so` too.
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        let entries = WalkDir::new(folder).into_iter().take(MAX_ENTRIES).flatten();
        let is_wanted = |path: &PathBuf| {
            LIBRARIES.iter().chain([&DESCRIPTOR]).any(|name| path.ends_with(name)) && path.is_file()
        };
        let found = entries.map(walkdir::DirEntry::into_path).filter(is_wanted).collect();
        let (mut descriptors, libraries): (Vec<_>, Vec<_>) =
            latest_of_each_name(found).into_iter().partition(|path| path.ends_with(DESCRIPTOR));
        let has = |name: &&str| libraries.iter().any(|path| path.ends_with(name));
        if !LIBRARIES[1..].iter().any(has) {
            return Ok(None);
        }
        let missing = Vec::from_iter(LIBRARIES.into_iter().filter(|name| !has(name)));
        if !missing.is_empty() {
            let cause = format!("has some of HCCL's libraries, but not {}", missing.join(" or "));
            return Err(FileError::new(folder, cause).into());
        }
        let kernel_objects = find_kernel_objects(&[folder]);
        Ok(Some(Self { libraries, descriptor: descriptors.pop(), kernel_objects }))
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.libraries.iter().chain(&self.descriptor).chain(&self.kernel_objects)
    }
}

/// The error for a folder that should have HCCL's libraries, and has none.
pub fn not_found(folder: &Path) -> FileError {
    let names = LIBRARIES.join(", ");
    FileError::new(folder, format!("not a folder with HCCL's built libraries, which are {names}"))
}
