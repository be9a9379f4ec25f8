//! Builds a damaged store anew, taking the records that it has lost from other copies of the log.
//!
//! A record is taken only if its MAC follows the one before it, and the new store must have the root that this
//! directory's checkpoint signs. It is therefore the same log, and needs no successor. Only records are copied:
//! sealed content in a backup may have been erased since.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use talon_domain::custody::Repair;
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{Mac, Seq};
use talon_engine::verifier_key_in;
use talon_log::{Archive, Item, LogError, Record, Salvage, SigningKey, write_durably};

use super::draft::Draft;
use super::remains::Remains;
use super::successor::{Succeeding, parts_of};
use crate::error::Fault;
use crate::storage::data_dir::{DataDir, Scratch, time_for_file_name};
use crate::storage::replacement::{Replacement, ReplacementKind, ReplacementPlan};
use crate::storage::snapshot::beside_a_server;
use crate::support::now;

/// A repair that is in place.
pub struct Repaired {
    pub repair: Repair,
    /// Where the damaged files are.
    pub kept_in: Option<PathBuf>,
}

/// Another copy of the log. It is read once, from its start.
struct RepairSource {
    path: PathBuf,
    records: SourceRecords,
}

enum SourceRecords {
    Archive(Box<Archive<BufReader<File>>>),
    /// The salvage comes first, so that it is closed before its files are removed.
    Directory {
        salvage: Box<Salvage>,
        _remains: Box<Remains>,
    },
    /// The rest of an archive cannot be read, for this reason.
    Broken(String),
}

impl RepairSource {
    fn open(path: &Path, key: &SigningKey) -> Result<Self, Fault> {
        let records = if path.is_dir() {
            let dir = DataDir::new(path);
            if !dir.store().is_dir() {
                let message = format!("{} is no data directory", path.display());
                return Err(Fault::invalid_request(message));
            }
            let remains = beside_a_server(|| Remains::of(&dir, key.clone()))?;
            SourceRecords::Directory {
                salvage: Box::new(remains.salvage()?),
                _remains: Box::new(remains),
            }
        } else {
            let file = File::open(path).map_err(LogError::io(path))?;
            let archive = Archive::open(BufReader::new(file), verifier_key_in)
                .map_err(|error| Fault::invalid_request(format!("{}: {error}", path.display())))?;
            SourceRecords::Archive(Box::new(archive))
        };
        Ok(Self { path: path.to_owned(), records })
    }

    /// Gives the record `seq`, if this copy has one that follows `previous`.
    fn record(
        &mut self,
        seq: Seq,
        previous: &Mac,
        key: &SigningKey,
    ) -> Result<Option<Record>, LogError> {
        let archive = match &mut self.records {
            SourceRecords::Directory { salvage, .. } => return salvage.record(seq, previous, key),
            SourceRecords::Archive(archive) if seq <= archive.records => archive,
            SourceRecords::Archive(_) | SourceRecords::Broken(_) => return Ok(None),
        };
        loop {
            match archive.next_item() {
                Ok(Item::Record(record)) if record.seq < seq => {}
                Ok(Item::Record(record)) => return Ok(record.following(previous, key)),
                Ok(Item::File(..) | Item::End(_)) => return Ok(None),
                Err(LogError::Damaged(damage)) => {
                    self.records = SourceRecords::Broken(damage.to_string());
                    return Ok(None);
                }
                Err(other) => return Err(other),
            }
        }
    }

    fn why_it_lacks(&self, seq: Seq) -> String {
        let last = match &self.records {
            SourceRecords::Archive(archive) => archive.records,
            SourceRecords::Directory { salvage, .. } => salvage.last(),
            SourceRecords::Broken(damage) => {
                return format!("{} is damaged too ({damage})", self.path.display());
            }
        };
        if last < seq {
            return format!("{} ends at record {last}", self.path.display());
        }
        format!(
            "{} has other bytes there, so it is damaged too or of another log",
            self.path.display()
        )
    }
}

impl Succeeding {
    /// Repairs the store with the help of these backups, archives or data directories. An intact log is refused
    /// unless `even_if_intact` is true. If an earlier repair was cut short, this finishes it.
    pub fn repair(&self, sources: &[PathBuf], even_if_intact: bool) -> Result<Repaired, Fault> {
        if let Some(earlier) = Replacement::find(&self.dir)?
            && earlier.plan.purpose == ReplacementKind::Repair
        {
            return self.finish_repair(earlier);
        }
        self.dir.require_whole()?;
        self.dir.require_log()?;
        let key = self.signing.chain_in(self.shared.as_ref().unwrap_or(&self.dir))?;
        let remains = Remains::of(&self.dir, key)?;
        if remains.damage()?.is_none() && !even_if_intact {
            return Err(Fault::invalid_request(
                "the log is intact, so there is nothing to repair; --rebuild builds its store and views anew all the same",
            ));
        }
        let scratch = self.dir.scratch_inside()?;
        let (draft, repair) = rebuild(remains, sources, &scratch)?;
        write_durably(&draft.repair_note(), &to_cbor(&repair))?;
        let plan = ReplacementPlan {
            purpose: ReplacementKind::Repair,
            records: repair.records,
            succession: None,
            aside: format!("damaged-{}", time_for_file_name(repair.at)),
            parts: parts_of(&draft, &[draft.store(), draft.checkpoint(), draft.repair_note()])?,
        };
        self.finish_repair(Replacement::begin(&self.dir, &draft, plan)?)
    }

    fn finish_repair(&self, mut replacement: Replacement) -> Result<Repaired, Fault> {
        replacement.put_in_place()?;
        let kept_in = replacement.close()?;
        let repair = self.dir.unlogged_repair()?;
        let repair = repair.ok_or_else(|| {
            Fault::invalid_request("the repair is in place, and its note is gone")
        })?;
        Ok(Repaired { repair, kept_in })
    }
}

/// Builds the new store in a directory of its own, and verifies it against the old checkpoint.
fn rebuild(
    remains: Remains,
    sources: &[PathBuf],
    scratch: &Scratch,
) -> Result<(DataDir, Repair), Fault> {
    let Some((note, checkpoint)) = remains.note().zip(remains.checkpoint()) else {
        return Err(cannot_repair(
            "the checkpoint is missing or unreadable, so nothing would prove the result",
        ));
    };
    let sources = sources.iter().map(|path| RepairSource::open(path, &remains.key));
    let mut copier = Copier {
        sources: sources.collect::<Result<_, _>>()?,
        own: remains.salvage()?,
        key: remains.key.clone(),
        signed_size: checkpoint.size,
        draft: Draft::new(scratch, remains.key.clone())?,
        repair: Repair { at: now(), records: 0, copied: 0, span: None, has_torn_end: false },
    };
    copier.copy_all()?;
    let dir = copier.draft.dir.clone();
    let repair = Repair { records: copier.draft.records, ..copier.repair };
    drop(copier);

    write_durably(&dir.checkpoint(), note.as_bytes())?;
    if let Some(damage) = Remains::of(&dir, remains.key.clone())?.damage()? {
        let why = format!(
            "the records do not give what this directory's checkpoint signs, or that file is damaged ({})",
            damage.detail
        );
        return Err(cannot_repair(&why));
    }
    Ok((dir, repair))
}

fn cannot_repair(why: &str) -> Fault {
    Fault::invalid_request(format!(
        "{why}. Nothing was changed; `talon log recover --dry-run` says what can be kept without a repair"
    ))
}

struct Copier {
    own: Salvage,
    sources: Vec<RepairSource>,
    key: SigningKey,
    signed_size: u64,
    draft: Draft,
    repair: Repair,
}

impl Copier {
    fn copy_all(&mut self) -> Result<(), Fault> {
        let last = self.own.last();
        for seq in 1..=last {
            match self.find(seq)? {
                Some(record) => self.draft.adopt(&record)?,
                // A crash can tear the last write. Nothing tells that from damage, so the operator is told.
                None if seq == last && seq > self.signed_size => self.repair.has_torn_end = true,
                None => return Err(self.lacking(seq)),
            }
        }
        self.draft.log.commit()?;
        Ok(())
    }

    fn find(&mut self, seq: Seq) -> Result<Option<Record>, LogError> {
        let head = self.draft.log.head();
        if let Some(own) = self.own.record(seq, &head.mac(), &self.key)? {
            return Ok(Some(own));
        }
        for source in &mut self.sources {
            // Past the checkpoint, only its log's id tells a record from that of a successor elsewhere.
            let is_this_logs =
                |record: &Record| seq <= self.signed_size || record.log == head.log();
            if let Some(record) = source.record(seq, &head.mac(), &self.key)?.filter(is_this_logs) {
                self.repair.copied += 1;
                self.repair.span = Some((self.repair.span.map_or(seq, |(first, _)| first), seq));
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    fn lacking(&self, seq: Seq) -> Fault {
        let reasons: Vec<_> = self.sources.iter().map(|source| source.why_it_lacks(seq)).collect();
        if reasons.is_empty() {
            return cannot_repair(&format!(
                "record {seq} is damaged; give --from a backup, an archive or another node's data directory that has it"
            ));
        }
        cannot_repair(&format!("record {seq} is damaged, and {}", reasons.join(", and ")))
    }
}
