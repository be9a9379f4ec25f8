//! A witness. It must never cosign two checkpoints of one log that contradict each other, so each is on
//! disk before its cosignature is given out.

use std::io;
use std::path::{Path, PathBuf};

use ed25519_dalek::SigningKey;
use talon_domain::note_key::WitnessKey;
use talon_domain::time::Timestamp;

use super::request::parse_size;
use super::state::{Identity, LockedDir, WitnessedLog, hash_of_origin};
use super::{CosignRequest, Cosignature};
use crate::note::NoteParts;
use crate::tree::Frontier;
use crate::{Checkpoint, LogError, VerifierKey, create_private_dir};

/// This is well above the 16 that a verifier must accept.
const SIGNATURES_READ_MAX: usize = 100;

/// Why a witness did not cosign. Each case has a status of its own in the protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum CosignRefusal {
    #[error("the request is not in the form of tlog-witness")]
    Malformed,
    #[error("this witness does not know that log")]
    UnknownLog,
    #[error("none of this witness's keys for that log signed the checkpoint")]
    Unsigned,
    /// The request's old size is not this one.
    #[error("this witness has cosigned {0} records of that log")]
    OtherSize(u64),
    #[error("the checkpoint does not continue the one that this witness has cosigned")]
    Inconsistent,
}

/// Why a witness does not take one log for the successor of another.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SuccessorRefusal {
    #[error("this witness knows no log {0}; `talon witness status` lists them")]
    UnknownLog(String),
    #[error("that log has a successor already; give --continues {0}")]
    AlreadyContinued(String),
    #[error("this witness has {0} already, so it is too late for --continues")]
    NotNew(String),
}

/// A witness and its directory. Every method waits for the disk, and several processes may share one.
pub struct Witness {
    dir: PathBuf,
    key: WitnessKey,
    private_key: SigningKey,
}

impl Witness {
    /// Opens the witness in this directory, or gives `None` if there is none.
    pub fn open(dir: &Path) -> Result<Option<Self>, LogError> {
        if !dir.try_exists().map_err(LogError::io(dir))? {
            return Ok(None);
        }
        let identity = LockedDir::lock(dir)?.identity()?;
        identity.map(|identity| Self::with_identity(dir, identity)).transpose()
    }

    /// Makes a witness with this name and private key, unless the directory has one already.
    pub fn open_or_create(dir: &Path, name: &str, private_key: [u8; 32]) -> Result<Self, LogError> {
        create_private_dir(dir)?;
        let locked = LockedDir::lock(dir)?;
        if let Some(identity) = locked.identity()? {
            return Self::with_identity(dir, identity);
        }
        let identity = Identity { name: name.into(), private_key: hex::encode(private_key) };
        locked.write_identity(&identity)?;
        Self::with_identity(dir, identity)
    }

    fn with_identity(dir: &Path, identity: Identity) -> Result<Self, LogError> {
        let mut seed = [0; 32];
        hex::decode_to_slice(&identity.private_key, &mut seed)
            .map_err(|_| LogError::io(dir)(io::Error::other("its private key is damaged")))?;
        let private_key = SigningKey::from_bytes(&seed);
        let key = WitnessKey::new(identity.name, private_key.verifying_key().to_bytes());
        Ok(Self { dir: dir.to_owned(), key, private_key })
    }

    /// The key that verifies its cosignatures.
    pub fn key(&self) -> &WitnessKey {
        &self.key
    }

    /// Every log that it knows, in the order of their origins.
    pub fn logs(&self) -> Result<Vec<WitnessedLog>, LogError> {
        LockedDir::lock(&self.dir)?.logs()
    }

    /// Trusts a key for its log. What has been cosigned of a known log stays. A successor that has not been
    /// cosigned yet need no longer continue its predecessor.
    pub fn add_key(&self, key: &VerifierKey) -> Result<(), LogError> {
        let dir = LockedDir::lock(&self.dir)?;
        let mut log = with_key(&dir, key)?;
        if log.own_latest().is_none() {
            log.latest = None;
            log.contradiction = None;
        }
        dir.write_log(&log)
    }

    /// Trusts the key of a new log, which must continue all that was cosigned of the log `origin`. That
    /// one is never cosigned again, or the two could part.
    pub fn add_successor(
        &self,
        key: &VerifierKey,
        origin: &str,
    ) -> Result<Result<(), SuccessorRefusal>, LogError> {
        let dir = LockedDir::lock(&self.dir)?;
        let Some(mut predecessor) = dir.log(&hash_of_origin(origin))? else {
            return Ok(Err(SuccessorRefusal::UnknownLog(origin.into())));
        };
        if let Some(other) = predecessor.continued_by.clone().filter(|other| *other != key.name) {
            return Ok(Err(SuccessorRefusal::AlreadyContinued(other)));
        }
        let mut successor = with_key(&dir, key)?;
        if successor.latest.is_some() || key.name == origin {
            return Ok(Err(SuccessorRefusal::NotNew(key.name.clone())));
        }
        // After a crash between the two writes neither log is cosigned, and the command can be repeated.
        predecessor.continued_by = Some(key.name.clone());
        dir.write_log(&predecessor)?;
        successor.latest = predecessor.latest;
        dir.write_log(&successor).map(Ok)
    }

    /// Stops trusting a key, and says whether it was trusted. What has been cosigned stays, so that
    /// adding the log again cannot roll it back.
    pub fn remove_key(&self, key: &VerifierKey) -> Result<bool, LogError> {
        let dir = LockedDir::lock(&self.dir)?;
        let Some(mut log) = dir.log(&hash_of_origin(&key.name))? else { return Ok(false) };
        let was_trusted = log.keys.contains(&key.to_string());
        log.keys.retain(|trusted| *trusted != key.to_string());
        dir.write_log(&log)?;
        Ok(was_trusted)
    }

    /// The last cosigned checkpoint of the log whose origin has this SHA-256 hash, in hex.
    pub fn latest_of(&self, origin_hash: &str) -> Result<Option<String>, LogError> {
        if hex::decode_to_slice(origin_hash, &mut [0; 32]).is_err() {
            return Ok(None);
        }
        let Some(log) = LockedDir::lock(&self.dir)?.log(origin_hash)? else { return Ok(None) };
        Ok(log.own_latest().map(String::from))
    }

    /// Answers the body of an `add-checkpoint` request.
    pub fn cosign(
        &self,
        body: &str,
        now: Timestamp,
    ) -> Result<Result<Cosignature, CosignRefusal>, LogError> {
        let Some(request) = CosignRequest::parse(body) else {
            return Ok(Err(CosignRefusal::Malformed));
        };
        let Some((parts, checkpoint)) = well_formed(&request.note) else {
            return Ok(Err(CosignRefusal::Malformed));
        };
        let dir = LockedDir::lock(&self.dir)?;
        let Some(mut log) = dir.log(&hash_of_origin(&checkpoint.origin))? else {
            return Ok(Err(CosignRefusal::UnknownLog));
        };
        if log.continued_by.is_some() {
            return Ok(Err(CosignRefusal::UnknownLog));
        }
        let Some(logs_line) = trusted_signature(&log, &request.note, &parts) else {
            return Ok(Err(CosignRefusal::Unsigned));
        };
        if let Err(refusal) = check_continues(log.latest_checkpoint(), &checkpoint, &request) {
            if refusal == CosignRefusal::Inconsistent && log.contradiction.is_none() {
                log.contradiction = Some(body.into());
                dir.write_log(&log)?;
            }
            return Ok(Err(refusal));
        }
        let cosignature = Cosignature::sign(parts.text, now, &self.key, &self.private_key);
        log.latest = Some(format!("{}\n{logs_line}{}", parts.text, cosignature.line));
        dir.write_log(&log)?;
        Ok(Ok(cosignature))
    }
}

/// Gives the key's log, which may be a new one, with that key among its trusted ones.
fn with_key(dir: &LockedDir, key: &VerifierKey) -> Result<WitnessedLog, LogError> {
    let mut log = dir.log(&hash_of_origin(&key.name))?.unwrap_or_default();
    log.origin = key.name.clone();
    if !log.keys.contains(&key.to_string()) {
        log.keys.push(key.to_string());
    }
    Ok(log)
}

/// Reads a checkpoint as strictly as its format asks, since it may come from any log.
fn well_formed(note: &str) -> Option<(NoteParts<'_>, Checkpoint)> {
    let parts = NoteParts::of(note)?;
    let checkpoint = Checkpoint::unverified(parts.text)?;
    parse_size(parts.text.lines().nth(1)?)?;
    checkpoint.root_hash()?;
    let has_control = note.contains(|letter: char| letter < ' ' && letter != '\n');
    let is_well_formed = !has_control
        && !parts.text.lines().any(str::is_empty)
        && parts.signature_lines.len() <= SIGNATURES_READ_MAX;
    is_well_formed.then_some((parts, checkpoint))
}

/// Gives the line of a signature that one of the log's trusted keys has made.
fn trusted_signature(log: &WitnessedLog, note: &str, parts: &NoteParts<'_>) -> Option<String> {
    let mut keys = log.keys.iter().filter_map(|key| key.parse::<VerifierKey>().ok());
    let key = keys.find(|key| key.open(note).is_some())?.to_note_key();
    Some(key.signature_line(&parts.signature_of(&key)?))
}

fn check_continues(
    latest: Option<Checkpoint>,
    new: &Checkpoint,
    request: &CosignRequest,
) -> Result<(), CosignRefusal> {
    if request.old_size > new.size {
        return Err(CosignRefusal::Malformed);
    }
    let latest = latest.filter(|latest| latest.size > 0);
    let cosigned_size = latest.as_ref().map_or(0, |latest| latest.size);
    if request.old_size != cosigned_size {
        return Err(CosignRefusal::OtherSize(cosigned_size));
    }
    let continues = match latest {
        Some(latest) => latest.is_continued_by(new, &request.proof),
        None => {
            request.proof.is_empty() && (new.size > 0 || new.has_root(Frontier::default().root()))
        }
    };
    if continues { Ok(()) } else { Err(CosignRefusal::Inconsistent) }
}
