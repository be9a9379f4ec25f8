//! Watches the disk. Below a reserve Talon takes no new work, which leaves room to finish what is open.

use std::sync::atomic::Ordering;
use std::time::Duration;

use talon_config::{Problem, Sources};
use talon_log::DiskReserve;

use crate::{DataDir, Mode, Talon};

const POLL: Duration = Duration::from_millis(500);
/// Attention is raised at so many times the reserve.
const EARLY: u64 = 8;

/// What a command assumes if it cannot read the configuration. It is the setting's default.
pub(crate) const ASSUMED_RESERVE_BYTES: u64 = 256 * 1024 * 1024;

impl DataDir {
    /// The reserve of a server that has these files, for a command that works beside it.
    pub fn configured_reserve(sources: &Sources) -> DiskReserve {
        match sources.load().config {
            Ok(config) => DiskReserve::of_server(config.settings.disk_reserve_bytes),
            Err(_) => DiskReserve::of_server(ASSUMED_RESERVE_BYTES),
        }
    }
}

impl Talon {
    /// What a copy of the store must leave free. Only a server has live calls to protect.
    pub(crate) fn disk_reserve(&self) -> DiskReserve {
        match self.mode {
            Mode::Serve => DiskReserve::of_server(self.disk_reserve_bytes()),
            Mode::Write | Mode::Read => DiskReserve::NONE,
        }
    }

    pub fn disk_free_bytes(&self) -> u64 {
        self.disk_free_bytes.load(Ordering::Relaxed)
    }

    fn disk_reserve_bytes(&self) -> u64 {
        self.active().map_or(0, |it| it.settings.disk_reserve_bytes)
    }

    pub fn disk_warning(&self) -> Option<Problem> {
        let (free, reserve) = (self.disk_free_bytes(), self.disk_reserve_bytes());
        let effect = if free < reserve {
            "so new work is denied until it has"
        } else {
            "and new work is denied below"
        };
        let message = format!(
            "the disk has {} MiB free, {effect} {} MiB (log.disk_reserve_mb)",
            free >> 20,
            reserve >> 20
        );
        (free < reserve.saturating_mul(EARLY)).then(|| Problem::in_file(self.dir.path(), message))
    }

    /// A disk that cannot be measured counts as empty: a write that fails still stops the log.
    pub(crate) fn measure_disk(&self) {
        let free = rustix::fs::statvfs(self.dir.path())
            .map_or(u64::MAX, |it| it.f_bavail.saturating_mul(it.f_frsize));
        self.disk_free_bytes.store(free, Ordering::Relaxed);
        self.engine.set_full(free < self.disk_reserve_bytes());
    }

    pub(crate) async fn watch_disk(&self) {
        let mut told = (false, false);
        loop {
            self.measure_disk();
            let (warning, is_full) = (self.disk_warning(), self.engine.check_room().is_err());
            if std::mem::replace(&mut told, (warning.is_some(), is_full)) != told {
                warning.map_or_else(
                    || tracing::info!("the disk has room again"),
                    |it| tracing::warn!("{it}"),
                );
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
