//! The files that all nodes need, as rows under their paths in a data directory.

use std::time::Duration;

use super::Database;
use crate::LogError;

const CHECKPOINT: &str = "checkpoint";

/// `0` follows `/`, so a range of paths is a directory.
const LIST: &str =
    "SELECT path, greatest(0, extract(epoch FROM now() - written))::int8 FROM talon_files
    WHERE path > $2 AND path > $1 || '/' AND path < $1 || '0' ORDER BY path LIMIT 1000";

impl Database {
    pub fn file(&self, path: String) -> Result<Option<Vec<u8>>, LogError> {
        self.0.other.session()?.call(|it| async move {
            it.query("SELECT bytes FROM talon_files WHERE path = $1", &[&path])
                .await?
                .first()
                .map(|row| row.try_get(0))
                .transpose()
        })
    }

    pub fn write_file(&self, path: String, bytes: Vec<u8>) -> Result<(), LogError> {
        const WRITE: &str = "INSERT INTO talon_files VALUES ($1, $2) ON CONFLICT (path) DO UPDATE SET bytes = $2, written = now()";
        self.0
            .other
            .session()?
            .call(|it| async move { it.query(WRITE, &[&path, &bytes]).await.map(drop) })
    }

    /// Writes only if the file is as the caller read it, and says whether it was.
    pub fn swap_file(
        &self,
        path: String,
        old: Option<Vec<u8>>,
        new: Vec<u8>,
    ) -> Result<bool, LogError> {
        const ADD: &str =
            "INSERT INTO talon_files VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1";
        const SWAP: &str =
            "UPDATE talon_files SET bytes = $2 WHERE path = $1 AND bytes = $3 RETURNING 1";
        let changed = self.0.other.session()?.call(|it| async move {
            match old {
                None => it.query(ADD, &[&path, &new]).await,
                Some(old) => it.query(SWAP, &[&path, &new, &old]).await,
            }
        });
        Ok(!changed?.is_empty())
    }

    /// Removes a file or a whole directory, but for what was written within `spared`.
    pub fn remove_files(&self, path: String, spared: Duration) -> Result<(), LogError> {
        const REMOVE: &str =
            "DELETE FROM talon_files WHERE (path = $1 OR path > $1 || '/' AND path < $1 || '0')
            AND ($2::float8 = 0 OR written < now() - make_interval(secs => $2))";
        self.0.other.session()?.call(|it| async move {
            it.query(REMOVE, &[&path, &spared.as_secs_f64()]).await.map(drop)
        })
    }

    /// Removes a file only if it still holds these bytes.
    pub fn remove_unchanged_file(&self, path: String, bytes: Vec<u8>) -> Result<(), LogError> {
        const REMOVE: &str = "DELETE FROM talon_files WHERE path = $1 AND bytes = $2";
        let session = self.0.other.session()?;
        session.call(|it| async move { it.query(REMOVE, &[&path, &bytes]).await.map(drop) })
    }

    /// Every file below a directory in the order of their paths, with its age.
    pub fn files(
        &self,
        dir: String,
    ) -> impl Iterator<Item = Result<(String, Duration), LogError>> + Send + use<> {
        let (database, mut after) = (self.clone(), Some(String::new()));
        let next_page = move || {
            let (dir, from) = (dir.clone(), after.take()?);
            let page = database.0.other.session().and_then(|it| {
                it.call(|it| async move {
                    let rows = it.query(LIST, &[&dir, &from]).await?;
                    rows.iter()
                        .map(|row| {
                            Ok((
                                row.try_get(0)?,
                                Duration::from_secs(row.try_get::<_, i64>(1)?.unsigned_abs()),
                            ))
                        })
                        .collect::<Result<Vec<(String, _)>, _>>()
                })
            });
            after = page.as_ref().ok().and_then(|it| Some(it.last()?.0.clone()));
            Some(page.map_or_else(|error| vec![Err(error)], |it| it.into_iter().map(Ok).collect()))
        };
        std::iter::from_fn(next_page).flatten()
    }

    /// A recent one, for a verifier that is no node. Only a node's own can show a rollback.
    pub(super) fn checkpoint(&self) -> Result<Option<String>, LogError> {
        Ok(self.file(CHECKPOINT.into())?.map(|it| String::from_utf8_lossy(&it).into()))
    }

    pub fn set_checkpoint(&self, note: String) -> Result<(), LogError> {
        self.write_file(CHECKPOINT.into(), note.into())
    }
}
