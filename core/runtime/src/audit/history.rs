//! A log to read from its start, verified as it goes. It changes nothing and needs no server.

use std::fs::File;
use std::io::BufReader;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use talon_config::{Config, Installation, Settings};
use talon_domain::{Digest, Entry, Generation, Policy, Seq};
use talon_engine::{Hosted, Replay, decode_in_order, verifier_key_in};
use talon_log::Reading;
use talon_log::{
    Archive, Depth, DiskReserve, Item, LogError, SigningKey, Verified, VerifierKey, View,
};

use crate::data_dir::Scratch;
use crate::disk::ASSUMED_RESERVE_BYTES;
use crate::keyring::Keyring;
use crate::keys::{IfAbsent, OperatorKey, secrets_key};
use crate::verify::{Snapshot, while_serving};
use crate::{Contents, DataDir, Fault, random};

pub struct History {
    source: Source,
    /// Absent for an archive, and without the secrets key.
    sealed: Option<(DataDir, Arc<Keyring>)>,
    scratch: Scratch,
    /// What the files in `scratch` must leave free.
    reserve: DiskReserve,
}

enum Source {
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
    /// Beside a running server, it leaves the default reserve of the disk free.
    pub fn of_directory(installation: &Installation) -> Result<Self, Fault> {
        Self::of_directory_leaving(installation, || DiskReserve::of_server(ASSUMED_RESERVE_BYTES))
    }

    /// `servers_reserve` is called only if a server may be running on the directory.
    pub fn of_directory_leaving(
        installation: &Installation,
        servers_reserve: impl FnOnce() -> DiskReserve,
    ) -> Result<Self, Fault> {
        // If a server has the lock, the copy is taken beside it.
        let lock = DataDir::new(&installation.data_dir).try_lock(false)?;
        let reserve = if lock.is_some() { DiskReserve::NONE } else { servers_reserve() };
        let dir = DataDir::of(installation)?;
        dir.require_log()?;
        let source = while_serving(|| {
            let chain = || OperatorKey::find(installation, IfAbsent::Fail)?.chain_in(&dir);
            if let Some(database) = &dir.database {
                return Ok(Source::Database(
                    database
                        .read((chain()?, verifier_key_in), dir.read_checkpoint()?, None)?
                        .into(),
                ));
            }
            let snapshot = Snapshot::leaving(&dir, reserve)?;
            let key = chain()?;
            let verified = snapshot.verify(&key, (Depth::Recent, None), None)?;
            let (verified, view) = verified.ok_or_else(|| Fault::NoLog(dir.path().into()))?;
            let verified = Box::new(verified);
            Ok::<_, Fault>(Source::Store { view, key, verified, _copy: Box::new(snapshot) })
        })?;
        let keyring = secrets_key(installation, IfAbsent::Fail)
            .and_then(|key| Keyring::open(&dir, &key, IfAbsent::Fail));
        let scratch = dir.scratch()?;
        let sealed = if_at_hand(keyring)?.map(|keyring| (dir, Arc::new(keyring)));
        Ok(Self { source, sealed, scratch, reserve })
    }

    /// Without a verifier key, the installation's signing key is used if there is one.
    pub fn of_archive(
        path: &Path,
        installation: Option<&Installation>,
        verifier_key: Option<VerifierKey>,
        kept: Option<String>,
    ) -> Result<Self, Fault> {
        let file = File::open(path).map_err(LogError::io(path))?;
        let mut archive = Archive::open(BufReader::new(file), verifier_key_in)?;
        let own = match installation.filter(|_| verifier_key.is_none()) {
            Some(installation) => if_at_hand(OperatorKey::find(installation, IfAbsent::Fail))?,
            None => None,
        };
        let anothers = |_| {
            Fault::Key("the signing key is not this archive's; give its TALON_SIGNING_KEY, or --verifier-key".into())
        };
        let key = own.map(|it| it.chain(&archive.chain_keys)).transpose().map_err(anothers)?;
        archive.trust = talon_log::Trust { key, verifier_key, kept };
        Ok(Self {
            source: Source::Archive(archive.into()),
            sealed: None,
            scratch: DataDir::new(&std::env::temp_dir()).scratch()?,
            reserve: DiskReserve::NONE,
        })
    }

    /// If not, anyone could have made it.
    pub fn is_held_to_a_key(&self) -> bool {
        match &self.source {
            Source::Store { .. } | Source::Database(_) => true,
            Source::Archive(it) => {
                it.trust.key.is_some() || it.trust.verifier_key.is_some() || it.trust.kept.is_some()
            }
        }
    }

    /// Known once it has been read.
    pub fn is_backup(&self) -> bool {
        matches!(&self.source, Source::Archive(it) if it.files > 0)
    }

    pub fn records(&self) -> Seq {
        match &self.source {
            Source::Store { verified, .. } => verified.head.seq(),
            Source::Archive(archive) => archive.records,
            Source::Database(reading) => reading.records(),
        }
    }

    /// Empty folds, to be dropped before this is.
    pub fn replay(&self, projections: &[Hosted]) -> Result<Replay, Fault> {
        Ok(Replay::new(&self.scratch.path().join("folds"), projections)?.leaving(self.reserve))
    }

    pub fn contents(&self) -> Option<Contents> {
        self.sealed.as_ref().map(|(dir, keyring)| Contents::new(dir, keyring.clone()))
    }

    /// Only the latest generation's are kept.
    pub fn settings(&self, generation: &Generation) -> Option<Settings> {
        let (dir, keyring) = self.sealed.as_ref()?;
        ciborium::from_reader(&keyring.shelf(dir, "settings").get(generation.settings()).ok()?[..])
            .ok()
    }

    /// Without the keyring, a draft's exemptions cannot be shown to be the logged ones.
    pub fn draft(&self, Config { mut policy, settings, .. }: Config) -> Policy {
        policy.organization.exemptions = match &self.sealed {
            Some((_, keyring)) => keyring.exemptions(&settings),
            None => (settings.pii_allow != Default::default()).then(|| Digest(random())),
        };
        policy
    }

    /// Call it once. An archive is read to its end even after a break, since only that vouches for it.
    pub fn read(
        &mut self,
        take: impl FnMut(&Entry) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<Verified, Fault> {
        match &mut self.source {
            Source::Store { view, key, .. } => decode_in_order(view.records(1, key), take)?,
            Source::Database(reading) => {
                let mut failure = None;
                let records = std::iter::from_fn(|| {
                    reading.next_record().map_err(|it| failure = Some(it)).ok().flatten().map(Ok)
                });
                let decoded = decode_in_order(records.fuse(), take);
                failure.map_or(decoded, |it| Err(it.into()))?;
            }
            Source::Archive(archive) => {
                let (mut failure, count) = (None, archive.records as usize);
                let mut next = || match archive.next_item() {
                    Ok(Item::Record(record)) => Some(Ok(record)),
                    other => {
                        failure = other.err();
                        None
                    }
                };
                let decoded =
                    decode_in_order(std::iter::from_fn(&mut next).take(count).fuse(), take);
                failure.map_or(decoded, |it| Err(it.into()))?;
            }
        }
        self.verify_rest()
    }

    /// Decodes nothing.
    pub fn verify_rest(&mut self) -> Result<Verified, Fault> {
        match &mut self.source {
            Source::Store { verified, .. } => Ok((**verified).clone()),
            Source::Database(reading) => Ok(reading.finish()?),
            Source::Archive(archive) => loop {
                if let Item::End(verified) = archive.next_item()? {
                    return Ok(*verified);
                }
            },
        }
    }
}
