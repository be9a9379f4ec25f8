//! The shared log from its first record, verified as it is read, with no copy on disk.

use std::collections::BTreeMap;
use std::vec;

use talon_domain::{LogId, Seq};
use tokio_postgres::Row;

use super::records::{damaged, in_the_database, stored_in};
use super::{Database, SharedHead};
use crate::chain::{Announced, Follower};
use crate::{
    Checkpoint, DamageKind, Hash, Head, LogError, Record, SigningKey, Verified, VerifierKeyIn,
};

pub struct Reading {
    database: Database,
    key: SigningKey,
    head: SharedHead,
    page: vec::IntoIter<Row>,
    follower: Follower,
    /// The database's checkpoint, and this node's.
    notes: Vec<String>,
    kept: Option<String>,
    /// At the sizes of those.
    roots: BTreeMap<Seq, Option<Hash>>,
}

fn size_of(note: &str) -> Seq {
    Checkpoint::unverified(note).map_or(0, |it| it.size)
}

impl Database {
    /// The log is held to `own`, which is this node's checkpoint, and to one that was `kept` elsewhere.
    pub fn read(
        &self,
        (key, verifier_key_in): (SigningKey, VerifierKeyIn),
        own: Option<String>,
        kept: Option<String>,
    ) -> Result<Reading, LogError> {
        let notes: Vec<_> =
            self.checkpoint()?.into_iter().chain(own).filter(|it| size_of(it) > 0).collect();
        let roots = notes.iter().chain(&kept).map(|it| (size_of(it), None)).collect();
        let follower = Follower {
            head: Head::empty(LogId([0; 16])),
            key_version: 0,
            announced: Announced::default(),
            verifier_key_in,
        };
        let head = self.head()?;
        Ok(Reading {
            database: self.clone(),
            key,
            head,
            page: Default::default(),
            follower,
            notes,
            kept,
            roots,
        })
    }
}

impl Reading {
    pub fn records(&self) -> Seq {
        self.head.seq
    }

    pub fn next_record(&mut self) -> Result<Option<Record>, LogError> {
        let Head { mac, .. } = self.follower.head;
        let after = self.follower.head.seq();
        if after == self.head.seq {
            return Ok(None);
        }
        if self.page.len() == 0 {
            self.page = self
                .database
                .0
                .other
                .session()?
                .call(|it| async move { it.records(after).await })?
                .into_iter();
        }
        let record = Record::open(
            stored_in(self.page.next().as_ref(), after + 1)?.into(),
            after + 1,
            &mac,
            &self.key,
        )
        .map_err(in_the_database)?;
        self.follower.push(&record, |_, _| {}).map_err(in_the_database)?;
        self.roots.entry(record.seq).and_modify(|it| *it = Some(self.follower.head.tree.root()));
        Ok(Some(record))
    }

    /// Reads what is left.
    pub fn finish(&mut self) -> Result<Verified, LogError> {
        while self.next_record()?.is_some() {}
        let Follower { head, announced, .. } = &self.follower;
        if !self.head.ends_with(head.mac) {
            return Err(damaged(
                DamageKind::Changed,
                Some(head.seq()),
                "the head names another record",
            ));
        }
        let mut latest = None::<Checkpoint>;
        for note in &self.notes {
            let (size, last) = (size_of(note), head.seq());
            if size > last {
                let detail = format!(
                    "the database ends at record {last}, and a checkpoint signs {size}: it was rolled back"
                );
                return Err(damaged(DamageKind::CutShort, Some(last + 1), detail));
            }
            let checkpoint = announced.check(note, self.roots[&size]).map_err(in_the_database)?;
            latest = latest.filter(|it| it.size > size).or(Some(checkpoint));
        }
        if let Some(kept) = &self.kept {
            announced.check_kept(kept, self.roots[&size_of(kept)], head.seq())?;
        }
        let found = latest
            .zip(announced.newest())
            .ok_or_else(|| damaged(DamageKind::Missing, None, "no checkpoint signs it"))?;
        Ok(Verified { head: head.clone(), checkpoint: found.0, verifier_key: found.1 })
    }
}
