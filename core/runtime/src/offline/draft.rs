//! A store while it is built, in a data directory of its own.

use talon_domain::ids::{LogId, Seq};
use talon_log::{Appender, Head, LogError, Record, SigningKey, Store, create_private_dir};

use crate::storage::data_dir::{DataDir, Scratch};

const BATCH_RECORDS: u64 = 4096;

pub(super) struct Draft {
    pub(super) dir: DataDir,
    pub(super) log: Appender,
    pub(super) records: Seq,
}

impl Draft {
    pub(super) fn new(scratch: &Scratch, key: SigningKey) -> Result<Self, LogError> {
        let dir = DataDir::new(&scratch.path().join("draft"));
        create_private_dir(dir.path())?;
        let log = Appender::new(Store::open(&dir.store())?, key, Head::empty(LogId([0; 16])))?;
        Ok(Self { dir, log, records: 0 })
    }

    /// Takes the next record, which the caller has verified.
    pub(super) fn adopt(&mut self, record: &Record) -> Result<(), LogError> {
        self.log.adopt(record);
        self.records = record.seq;
        if record.seq.is_multiple_of(BATCH_RECORDS) {
            self.log.commit()?;
        }
        Ok(())
    }
}
