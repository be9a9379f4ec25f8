//! Notices that files changed, without reading them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{AGENT_FILE, Problem};

const DEPTH_MAX: usize = 32;
const AGENTS_MAX: usize = 50_000;

/// The files below `dir` that are named like an agent's, however loosely, in a fixed order.
/// Dot-directories and linked directories are skipped.
pub(crate) fn agent_files(dir: &Path) -> Result<Vec<PathBuf>, Problem> {
    let hidden = |entry: &walkdir::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(dir).max_depth(DEPTH_MAX + 1).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for found in walk.filter_entry(|entry| entry.depth() == 0 || !hidden(entry)) {
        let found = found.map_err(|error| {
            let cause = error.io_error().map_or("it loops".into(), ToString::to_string);
            Problem::in_file(error.path().unwrap_or(dir), format!("cannot list agents: {cause}"))
        })?;
        let name = found.file_name().to_string_lossy().to_lowercase();
        if name == AGENT_FILE || name == "agent.talon.yml" {
            files.push(found.path().to_owned());
        }
        if found.depth() > DEPTH_MAX || files.len() > AGENTS_MAX {
            let limits = format!("at most {AGENTS_MAX} agents, {DEPTH_MAX} directories deep");
            return Err(Problem::in_file(dir, format!("agents_dir holds {limits}")));
        }
    }
    Ok(files)
}

/// What a load read, or tried to.
#[derive(Debug, Clone, Default)]
pub struct Watched {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) agents_dir: Option<PathBuf>,
}

impl Watched {
    /// A digest that differs after any of the files is changed, added, replaced or removed.
    pub fn fingerprint(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        let agents = self.agents_dir.as_deref().map_or(Ok(Vec::new()), agent_files);
        hasher.update(&[agents.is_ok().into()]);
        for file in self.files.iter().chain(&agents.unwrap_or_default()) {
            // Being absent or unreadable is one more state of a file.
            let metadata = file.metadata().ok();
            let state =
                metadata.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
            hasher.update(format!("{file:?}{state:?}").as_bytes());
        }
        hasher.finalize()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_agent_within_the_limit_is_listed_and_one_more_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        // Any letter case is an agent's file, which spares a directory for each.
        let add = |number: usize| {
            let mut bits = (0..).map(|bit| number >> bit & 1 == 1);
            let mut name = String::new();
            for character in AGENT_FILE.chars() {
                let is_upper = character != '.' && bits.next() == Some(true);
                name.push(if is_upper { character.to_ascii_uppercase() } else { character });
            }
            let folder = dir.path().join((number >> 14).to_string());
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join(name), "").unwrap();
        };
        (0..AGENTS_MAX).for_each(add);
        assert_eq!(agent_files(dir.path()).unwrap().len(), AGENTS_MAX);
        add(AGENTS_MAX);
        assert!(agent_files(dir.path()).is_err());
    }
}
