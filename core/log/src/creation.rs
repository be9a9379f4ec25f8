//! Makes the creation of a store all or nothing. fjall can neither open nor create again a store
//! whose creation was cut short, which would then look damaged.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// While this file is in a store's directory, the store has never held a record.
const MARKER: &str = "creating";

/// A store that is being created. If this is dropped, the next opening starts again.
pub(crate) struct Creation {
    store: PathBuf,
}

impl Creation {
    /// Gives `None` if the store exists. Otherwise it leaves nothing in the directory but the marker.
    pub(crate) fn begin_if_absent(store: &Path) -> io::Result<Option<Self>> {
        let marker = store.join(MARKER);
        let entries = match fs::read_dir(store) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries?.collect::<io::Result<_>>()?,
        };
        if !entries.is_empty() && !marker.try_exists()? {
            return Ok(None);
        }
        for entry in entries {
            if entry.file_type()?.is_dir() {
                fs::remove_dir_all(entry.path())?;
            } else if entry.path() != marker {
                fs::remove_file(entry.path())?;
            }
        }
        fs::create_dir_all(store)?;
        File::create(&marker)?;
        File::open(store)?.sync_all()?;
        Ok(Some(Self { store: store.to_owned() }))
    }

    /// No record may be written until this has returned.
    pub(crate) fn finish(self) -> io::Result<()> {
        fs::remove_file(self.store.join(MARKER))?;
        File::open(&self.store)?.sync_all()
    }
}
