//! The files that every node needs: in the data directory or, for a shared log, in the database
//! under the same paths. A change is durable when it returns.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use talon_log::{LogError, create_private_dir, write_durably};

use crate::DataDir;
use crate::data_dir::read_if_present;

type Listed = Result<(PathBuf, Duration), LogError>;

fn unless_absent(result: io::Result<()>, path: &Path) -> Result<(), LogError> {
    result.or_else(|it| {
        if it.kind() == ErrorKind::NotFound { Ok(()) } else { Err(LogError::io(path)(it)) }
    })
}

impl DataDir {
    pub(crate) fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(self.path()).unwrap_or(path).to_string_lossy().into()
    }

    pub(crate) fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, LogError> {
        self.database
            .as_ref()
            .map_or_else(|| read_if_present(path), |it| it.file(self.name_of(path)))
    }

    pub(crate) fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<(), LogError> {
        match &self.database {
            Some(database) => database.write_file(self.name_of(path), bytes),
            None => path
                .parent()
                .map_or(Ok(()), create_private_dir)
                .and_then(|()| write_durably(path, &bytes)),
        }
    }

    /// Does nothing, and says so, if another node has changed the file since it was read as `old`.
    /// It makes no directory, so it brings nothing erased back.
    pub(crate) fn swap(
        &self,
        path: &Path,
        old: Option<Vec<u8>>,
        new: Vec<u8>,
    ) -> Result<bool, LogError> {
        match &self.database {
            Some(database) => database.swap_file(self.name_of(path), old, new),
            None => match write_durably(path, &new) {
                Err(_) if path.parent().is_some_and(|it| !it.exists()) => Ok(false),
                written => written.map(|()| true),
            },
        }
    }

    /// A file or a directory. What another node has written within `spared` stays.
    pub(crate) fn remove(&self, path: &Path, spared: Duration) -> Result<(), LogError> {
        if let Some(database) = &self.database {
            return database.remove_files(self.name_of(path), spared);
        }
        let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        unless_absent(
            removed.and_then(|()| File::open(path.parent().unwrap_or(path))?.sync_all()),
            path,
        )
    }

    /// All below a directory, with their ages. Those of one directory come together.
    pub(crate) fn files(&self, dir: &Path) -> Box<dyn Iterator<Item = Listed> + Send> {
        let (base, dir) = (self.path().to_owned(), dir.to_owned());
        if let Some(database) = &self.database {
            return Box::new(
                database
                    .files(self.name_of(&dir))
                    .map(move |it| it.map(|(name, age)| (base.join(name), age))),
            );
        }
        let aged = |found: walkdir::DirEntry| {
            Ok((found.metadata()?.modified()?.elapsed().unwrap_or_default(), found))
        };
        Box::new(walkdir::WalkDir::new(&dir).into_iter().filter_map(move |found| {
            match found.map_err(io::Error::from).and_then(aged) {
                Ok((age, it)) => it.file_type().is_file().then(|| Ok((it.into_path(), age))),
                Err(error) => unless_absent(Err(error), &dir).err().map(Err),
            }
        }))
    }
}
