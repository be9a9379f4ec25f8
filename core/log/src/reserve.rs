//! Keeps copies, replays and backups from taking the disk space that a running server needs.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::LogError;

const MIB: u64 = 1024 * 1024;
/// This is room above the reserve, for what the server itself writes while a copy exists.
const HEADROOM_BYTES: u64 = 16 * MIB;

/// The free space that work beside a server must leave on the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DiskReserve {
    kept_bytes: u64,
}

impl DiskReserve {
    /// Lets all the free space be used, which is right when no server runs.
    pub const NONE: Self = Self { kept_bytes: 0 };

    /// Leaves room for a server that denies new work below this much free space.
    pub fn of_server(reserve_bytes: u64) -> Self {
        Self { kept_bytes: reserve_bytes.saturating_add(HEADROOM_BYTES) }
    }

    /// Fails unless the disk of `path` has room for this much more. Other processes use the disk
    /// too, so a long write asks again for each piece.
    pub fn check_room(self, path: &Path, needed_bytes: u64) -> Result<(), LogError> {
        // A disk that cannot be measured counts as empty. A write that fails still says so.
        let Ok(disk) = rustix::fs::statvfs(path) else { return Ok(()) };
        let free_bytes = disk.f_bavail.saturating_mul(disk.f_frsize);
        match self.shortage(free_bytes, needed_bytes) {
            Some(message) => {
                Err(LogError::io(path)(io::Error::new(ErrorKind::StorageFull, message)))
            }
            None => Ok(()),
        }
    }

    fn shortage(self, free_bytes: u64, needed_bytes: u64) -> Option<String> {
        if free_bytes >= needed_bytes.saturating_add(self.kept_bytes) {
            return None;
        }
        let needed = needed_bytes.div_ceil(MIB);
        let free = free_bytes / MIB;
        let kept = match self.kept_bytes / MIB {
            0 => String::new(),
            kept => format!(", and {kept} MiB are kept for the server (log.disk_reserve_mb)"),
        };
        Some(format!(
            "not enough room: this needs {needed} MiB more, the disk has {free} MiB free{kept}; \
             free some space"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_must_fit_above_the_reserve_and_its_headroom() {
        let reserve = DiskReserve::of_server(256 * MIB);
        assert_eq!(reserve.shortage(372 * MIB, 100 * MIB), None);
        let message = reserve.shortage(372 * MIB - 1, 100 * MIB).unwrap();
        assert!(message.contains("needs 100 MiB more, the disk has 371 MiB free, and 272 MiB"));
        assert_eq!(DiskReserve::NONE.shortage(100, 100), None);
        assert!(DiskReserve::NONE.shortage(99, 100).is_some());
    }
}
