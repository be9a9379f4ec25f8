//! A log to read from its start, verified as it goes. It changes nothing and needs no server.

use std::fs::File;
use std::io::BufReader;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use talon_config::{Config, Installation, Settings};
use talon_domain::event::Entry;
use talon_domain::ids::{Digest, Seq};
use talon_domain::policy::{Generation, Policy};
use talon_engine::{Hosted, Replay, decode_in_order, verifier_key_in};
use talon_log::{
    Archive, DiskReserve, Item, LogError, Reading, Record, SigningKey, Verified, VerifierKey, View,
};

use crate::error::Fault;
use crate::storage::contents::Contents;
use crate::storage::data_dir::{ASSUMED_RESERVE_BYTES, DataDir, Scratch, SealedKind};
use crate::storage::keyring::Keyring;
use crate::storage::keys::{IfAbsent, OperatorKey, secrets_key};
use crate::storage::sealed::SealedStore;
use crate::storage::snapshot::{Snapshot, VerifiedLog, beside_a_server};
use crate::support::random;

/// A log as it was when this was made. Records that a server appends later are not in it.
pub struct History {
    source: RecordSource,
    /// An archive has none, and a directory has none without the secrets key.
    sealed: Option<SealedFiles>,
    scratch: Scratch,
    /// What the files in `scratch` must leave free.
    reserve: DiskReserve,
}

struct SealedFiles {
    dir: DataDir,
    keyring: Arc<Keyring>,
}

enum RecordSource {
    Store { view: View, key: SigningKey, verified: Box<Verified>, _copy: Box<Snapshot> },
    Archive(Box<Archive<BufReader<File>>>),
    Database(Box<Reading>),
}

/// A reader does without a key that it lacks or may not read. A key that could be read a moment
/// later is another matter, since doing without it would change the result.
fn if_at_hand<Key>(key: Result<Key, Fault>) -> Result<Option<Key>, Fault> {
    match key {
        Err(Fault::Log(error)) if error.is_lack_of_descriptors() => Err(error.into()),
        key => Ok(key.ok()),
    }
}

impl History {
    /// Opens an installation's log. Beside a running server, it leaves the default reserve of the disk free.
    pub fn of_directory(installation: &Installation) -> Result<Self, Fault> {
        Self::of_directory_leaving(installation, || DiskReserve::of_server(ASSUMED_RESERVE_BYTES))
    }

    /// The same with another reserve. `servers_reserve` is called only if a server may be running on the directory.
    pub fn of_directory_leaving(
        installation: &Installation,
        servers_reserve: impl FnOnce() -> DiskReserve,
    ) -> Result<Self, Fault> {
        // If a server has the lock, the copy is taken beside it.
        let lock = DataDir::new(&installation.data_dir).try_lock(false)?;
        let reserve = if lock.is_some() { DiskReserve::NONE } else { servers_reserve() };
        let dir = DataDir::of(installation)?;
        dir.require_log()?;
        let source = beside_a_server(|| open_source(installation, &dir, reserve))?;
        let keyring = secrets_key(installation, IfAbsent::Fail)
            .and_then(|key| Keyring::open(&dir, &key, IfAbsent::Fail));
        let scratch = dir.scratch()?;
        let sealed =
            if_at_hand(keyring)?.map(|keyring| SealedFiles { dir, keyring: Arc::new(keyring) });
        Ok(Self { source, sealed, scratch, reserve })
    }

    /// Opens an archive or a backup. `kept` is an earlier checkpoint that it must continue. Without a
    /// verifier key, the installation's signing key is used if there is one.
    pub fn of_archive(
        path: &Path,
        installation: Option<&Installation>,
        verifier_key: Option<VerifierKey>,
        kept: Option<String>,
    ) -> Result<Self, Fault> {
        let file = File::open(path).map_err(LogError::io(path))?;
        let mut archive = Archive::open(BufReader::new(file), verifier_key_in)?;
        let mut key = None;
        if let (Some(installation), None) = (installation, &verifier_key)
            && let Some(own) = if_at_hand(OperatorKey::find(installation, IfAbsent::Fail))?
        {
            let message = "the signing key is not this archive's; give its TALON_SIGNING_KEY, or --verifier-key";
            key = Some(own.chain(&archive.chain_keys).map_err(|_| Fault::Key(message.into()))?);
        }
        archive.trust = talon_log::Trust { key, verifier_key, kept };
        Ok(Self {
            source: RecordSource::Archive(archive.into()),
            sealed: None,
            scratch: DataDir::new(&std::env::temp_dir()).scratch()?,
            reserve: DiskReserve::NONE,
        })
    }

    /// Whether a key or a checkpoint vouches for the log. If none does, anyone could have made it.
    pub fn is_held_to_a_key(&self) -> bool {
        match &self.source {
            RecordSource::Store { .. } | RecordSource::Database(_) => true,
            RecordSource::Archive(archive) => {
                let trust = &archive.trust;
                trust.key.is_some() || trust.verifier_key.is_some() || trust.kept.is_some()
            }
        }
    }

    /// Whether this is an archive with sealed files. That is known only once it has been read.
    pub fn is_backup(&self) -> bool {
        matches!(&self.source, RecordSource::Archive(archive) if archive.files > 0)
    }

    /// How many records the log has.
    pub fn records(&self) -> Seq {
        match &self.source {
            RecordSource::Store { verified, .. } => verified.head.seq(),
            RecordSource::Archive(archive) => archive.records,
            RecordSource::Database(reading) => reading.records(),
        }
    }

    /// Makes empty folds in this history's scratch directory. They must be dropped before it is.
    pub fn replay(&self, projections: &[Hosted]) -> Result<Replay, Fault> {
        Ok(Replay::new(&self.scratch.path().join("folds"), projections)?.leaving(self.reserve))
    }

    /// The sealed content, if this is a directory's log and the secrets key is at hand.
    pub fn contents(&self) -> Option<Contents> {
        let SealedFiles { dir, keyring } = self.sealed.as_ref()?;
        Some(Contents::new(dir, keyring.clone()))
    }

    /// A generation's settings, if they can be read. Only the latest generation's are kept.
    pub fn settings(&self, generation: &Generation) -> Option<Settings> {
        let SealedFiles { dir, keyring } = self.sealed.as_ref()?;
        let store = SealedStore::new(dir, SealedKind::Settings, keyring);
        let bytes = store.get(generation.settings()).ok()?;
        ciborium::from_reader(&bytes[..]).ok()
    }

    /// Gives a draft's policy as this log would hold it. Without the keyring, the draft's exempted and
    /// allowed values cannot be shown to be the logged ones, and so count as different.
    pub fn draft(&self, Config { mut policy, settings, .. }: Config) -> Policy {
        if let Some(sealed) = &self.sealed {
            sealed.keyring.add_digests(&mut policy, &settings);
            return policy;
        }
        if settings.pii_allow != Default::default() {
            policy.organization.exemptions = Some(Digest(random()));
        }
        settings.flow_allow.add_digests(&mut policy, |_| Digest(random()));
        policy
    }

    /// Hands each entry to `take`, in order, and can be called once. An archive is read to its end even
    /// after `take` breaks off, since only its end vouches for it.
    pub fn read(
        &mut self,
        take: impl FnMut(&Entry) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<Verified, Fault> {
        match &mut self.source {
            RecordSource::Store { view, key, .. } => decode_in_order(view.records(1, key), take)?,
            RecordSource::Database(reading) => decode_each(|| reading.next_record(), take)?,
            RecordSource::Archive(archive) => {
                let mut records_left = archive.records;
                let next_record = || {
                    if records_left == 0 {
                        return Ok(None);
                    }
                    records_left -= 1;
                    match archive.next_item()? {
                        Item::Record(record) => Ok(Some(record)),
                        Item::File(..) | Item::End(_) => Ok(None),
                    }
                };
                decode_each(next_record, take)?;
            }
        }
        self.verify_rest()
    }

    /// Verifies what has not been read yet, and decodes none of it.
    pub fn verify_rest(&mut self) -> Result<Verified, Fault> {
        match &mut self.source {
            RecordSource::Store { verified, .. } => Ok((**verified).clone()),
            RecordSource::Database(reading) => Ok(reading.finish()?),
            RecordSource::Archive(archive) => loop {
                if let Item::End(verified) = archive.next_item()? {
                    return Ok(*verified);
                }
            },
        }
    }
}

fn open_source(
    installation: &Installation,
    dir: &DataDir,
    reserve: DiskReserve,
) -> Result<RecordSource, Fault> {
    let chain_key = || OperatorKey::find(installation, IfAbsent::Fail)?.chain_in(dir);
    if let Some(database) = dir.database() {
        let reading =
            database.read((chain_key()?, verifier_key_in), dir.read_checkpoint()?, None)?;
        return Ok(RecordSource::Database(Box::new(reading)));
    }
    // The keys are read after the copy is taken, so that they cover a rotation in it.
    let snapshot = Snapshot::leaving(dir, reserve)?;
    let key = chain_key()?;
    let Some(VerifiedLog { verified, view }) = snapshot.verify_recent(&key)? else {
        return Err(Fault::NoLog(dir.path().into()));
    };
    Ok(RecordSource::Store { view, key, verified: Box::new(verified), _copy: Box::new(snapshot) })
}

/// Decodes the records that `next_record` gives. Its error is reported even if `take` has broken off
/// before that record, since records are read ahead and the source cannot go back.
fn decode_each(
    mut next_record: impl FnMut() -> Result<Option<Record>, LogError> + Send,
    take: impl FnMut(&Entry) -> Result<ControlFlow<()>, Fault>,
) -> Result<(), Fault> {
    let mut failure = None;
    let records = std::iter::from_fn(|| match next_record() {
        Ok(record) => record.map(Ok),
        Err(error) => {
            failure = Some(error);
            None
        }
    });
    let decoded = decode_in_order(records.fuse(), take);
    match failure {
        Some(error) => Err(error.into()),
        None => decoded,
    }
}
