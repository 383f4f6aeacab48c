//! The keys of a file that the format does not have. They are ignored, but may be misspelt.

use std::cell::RefCell;

use serde::{Deserialize, Deserializer};

use crate::file::{File, quoted};

const MAX_TOLD: usize = 8;

/// Each such key, with a warning at its first place.
#[derive(Default)]
pub struct Strays(RefCell<Vec<(String, String)>>);

impl Strays {
    /// Reads the record that starts at an offset, and notes what it leaves unread.
    pub fn read<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
        &self,
        file: File,
        offset: usize,
        record: D,
    ) -> Result<T, D::Error> {
        serde_ignored::deserialize(record, |path| {
            if let serde_ignored::Path::Map { key, .. } = path {
                self.note(file, offset, &key);
            }
        })
    }

    pub fn note(&self, file: File, offset: usize, key: &str) {
        let mut known = self.0.borrow_mut();
        // These are what editors and validators add.
        let is_foreign = key.starts_with('$') || key.starts_with("xmlns") || key.contains(':');
        if !is_foreign && known.len() < MAX_TOLD && known.iter().all(|known| known.0 != key) {
            let cause = format!("{} means nothing here, and is ignored", quoted(key));
            known.push((key.to_owned(), file.error(offset, cause).to_string()));
        }
    }

    pub fn into_warnings(self) -> Vec<String> {
        self.0.into_inner().into_iter().map(|known| known.1).collect()
    }
}
