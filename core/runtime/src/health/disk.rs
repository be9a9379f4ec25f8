//! Watches the disk. Below a reserve Talon takes no new work, which leaves room to finish what is open.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use talon_config::Problem;
use talon_log::DiskReserve;

use crate::ledger::service::Ledger;
use crate::policy::live::LivePolicy;

const POLL: Duration = Duration::from_millis(500);
/// Attention is raised at so many times the reserve.
const WARN_AT_RESERVES: u64 = 8;
const MIB: u64 = 1024 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Room {
    Enough,
    Little,
    BelowReserve,
}

pub(crate) struct Disk {
    path: PathBuf,
    ledger: Arc<Ledger>,
    policy: Arc<LivePolicy>,
    free_bytes: AtomicU64,
}

impl Disk {
    /// Takes the first measure.
    pub(crate) fn new(path: PathBuf, ledger: Arc<Ledger>, policy: Arc<LivePolicy>) -> Self {
        let disk = Self { path, ledger, policy, free_bytes: AtomicU64::new(u64::MAX) };
        disk.measure();
        disk
    }

    pub(crate) fn free_bytes(&self) -> u64 {
        self.free_bytes.load(Ordering::Relaxed)
    }

    fn reserve_bytes(&self) -> u64 {
        self.policy.active().map_or(0, |active| active.settings.disk_reserve_bytes)
    }

    /// What a copy of the store must leave free. Only a server has live calls to protect.
    pub(crate) fn reserve_for_copies(&self) -> DiskReserve {
        if self.policy.serves() {
            DiskReserve::of_server(self.reserve_bytes())
        } else {
            DiskReserve::NONE
        }
    }

    fn room(&self) -> Room {
        let reserve = self.reserve_bytes();
        match self.free_bytes() {
            free if free < reserve => Room::BelowReserve,
            free if free < reserve.saturating_mul(WARN_AT_RESERVES) => Room::Little,
            _ => Room::Enough,
        }
    }

    pub(crate) fn warning(&self) -> Option<Problem> {
        let effect = match self.room() {
            Room::Enough => return None,
            Room::Little => "and new work is denied below",
            Room::BelowReserve => "so new work is denied until it has",
        };
        let message = format!(
            "the disk has {} MiB free, {effect} {} MiB (log.disk_reserve_mb)",
            self.free_bytes() / MIB,
            self.reserve_bytes() / MIB
        );
        Some(Problem::in_file(&self.path, message))
    }

    /// A disk that cannot be measured counts as empty: a write that fails still stops the log.
    fn measure(&self) -> Room {
        let free = match rustix::fs::statvfs(&self.path) {
            Ok(disk) => disk.f_bavail.saturating_mul(disk.f_frsize),
            Err(_) => u64::MAX,
        };
        self.free_bytes.store(free, Ordering::Relaxed);
        let room = self.room();
        self.ledger.engine().set_full(room == Room::BelowReserve);
        room
    }

    /// Measures again and again, and tells the operator of each change.
    pub(crate) async fn keep_watching(&self) {
        let mut told = Room::Enough;
        loop {
            let room = self.measure();
            if room != told {
                told = room;
                match self.warning() {
                    Some(warning) => tracing::warn!("{warning}"),
                    None => tracing::info!("the disk has room again"),
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
