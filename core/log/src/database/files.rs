//! The files that all nodes need, as rows under the paths that they would have in a data directory.

use std::time::Duration;
use std::vec;

use super::Database;
use crate::LogError;

const CHECKPOINT_PATH: &str = "checkpoint";

const READ: &str = "SELECT bytes FROM talon_files WHERE path = $1";
const WRITE: &str = "INSERT INTO talon_files VALUES ($1, $2)
    ON CONFLICT (path) DO UPDATE SET bytes = $2, written = now()";
const ADD_IF_ABSENT: &str =
    "INSERT INTO talon_files VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1";
const REPLACE_IF_UNCHANGED: &str =
    "UPDATE talon_files SET bytes = $2 WHERE path = $1 AND bytes = $3 RETURNING 1";
const REMOVE_IF_UNCHANGED: &str = "DELETE FROM talon_files WHERE path = $1 AND bytes = $2";
// The character `0` follows `/`, so the paths between `dir/` and `dir0` are those below `dir`.
const REMOVE: &str =
    "DELETE FROM talon_files WHERE (path = $1 OR path > $1 || '/' AND path < $1 || '0')
    AND ($2::float8 = 0 OR written < now() - make_interval(secs => $2))";
const LIST: &str =
    "SELECT path, greatest(0, extract(epoch FROM now() - written))::int8 FROM talon_files
    WHERE path > $2 AND path > $1 || '/' AND path < $1 || '0' ORDER BY path LIMIT 1000";

impl Database {
    /// Reads a whole file, or gives `None` if there is none at that path.
    pub fn file(&self, path: String) -> Result<Option<Vec<u8>>, LogError> {
        self.call(|connection| async move {
            match connection.query(READ, &[&path]).await?.first() {
                Some(row) => Ok(Some(row.try_get(0)?)),
                None => Ok(None),
            }
        })
    }

    /// Writes or replaces a whole file. When this returns it is durable, and every node reads it.
    pub fn write_file(&self, path: String, bytes: Vec<u8>) -> Result<(), LogError> {
        self.call(|connection| async move { connection.execute(WRITE, &[&path, &bytes]).await })
    }

    /// Writes a file only if it still holds `old`, or is still absent for `None`. Says whether it did.
    pub fn swap_file(
        &self,
        path: String,
        old: Option<Vec<u8>>,
        new: Vec<u8>,
    ) -> Result<bool, LogError> {
        let changed_rows = self.call(|connection| async move {
            match old {
                None => connection.query(ADD_IF_ABSENT, &[&path, &new]).await,
                Some(old) => connection.query(REPLACE_IF_UNCHANGED, &[&path, &new, &old]).await,
            }
        })?;
        Ok(!changed_rows.is_empty())
    }

    /// Removes a file or a whole directory, except for files that are younger than `spared`.
    pub fn remove_files(&self, path: String, spared: Duration) -> Result<(), LogError> {
        let spared_seconds = spared.as_secs_f64();
        self.call(|connection| async move {
            connection.execute(REMOVE, &[&path, &spared_seconds]).await
        })
    }

    /// Removes a file only if it still holds these bytes.
    pub fn remove_unchanged_file(&self, path: String, bytes: Vec<u8>) -> Result<(), LogError> {
        self.call(|connection| async move {
            connection.execute(REMOVE_IF_UNCHANGED, &[&path, &bytes]).await
        })
    }

    /// Lists the path and the age of every file below a directory, in the order of the paths. It
    /// reads a page at a time, so it is no snapshot. An error is the last item.
    pub fn files(
        &self,
        dir: String,
    ) -> impl Iterator<Item = Result<(String, Duration), LogError>> + Send + use<> {
        let listing = Listing {
            database: self.clone(),
            dir,
            page: vec::IntoIter::default(),
            next_page_after: Some(String::new()),
        };
        listing.map(|file| file.map(|ListedFile { path, age }| (path, age)))
    }

    fn list_page(&self, dir: String, after: String) -> Result<Vec<ListedFile>, LogError> {
        self.call(|connection| async move {
            let mut page = Vec::new();
            for row in connection.query(LIST, &[&dir, &after]).await? {
                let age_seconds: i64 = row.try_get(1)?;
                let age = Duration::from_secs(age_seconds.unsigned_abs());
                page.push(ListedFile { path: row.try_get(0)?, age });
            }
            Ok(page)
        })
    }

    pub(super) fn checkpoint(&self) -> Result<Option<String>, LogError> {
        let bytes = self.file(CHECKPOINT_PATH.into())?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }

    /// Leaves a recent checkpoint in the database, for a verifier that is no node. It would be
    /// rolled back with the database, so only a node's own checkpoint can show a rollback.
    pub fn set_checkpoint(&self, note: String) -> Result<(), LogError> {
        self.write_file(CHECKPOINT_PATH.into(), note.into())
    }
}

struct ListedFile {
    path: String,
    age: Duration,
}

struct Listing {
    database: Database,
    dir: String,
    page: vec::IntoIter<ListedFile>,
    /// The last path so far. It is `None` after an empty page or an error.
    next_page_after: Option<String>,
}

impl Iterator for Listing {
    type Item = Result<ListedFile, LogError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.page.len() == 0 {
            let after = self.next_page_after.take()?;
            let page = match self.database.list_page(self.dir.clone(), after) {
                Ok(page) => page,
                Err(error) => return Some(Err(error)),
            };
            self.next_page_after = page.last().map(|file| file.path.clone());
            self.page = page.into_iter();
        }
        self.page.next().map(Ok)
    }
}
