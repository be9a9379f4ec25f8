//! Reads whatever is still intact in a damaged store, on both sides of the damage.
//!
//! fjall stops at the first bad byte of a journal, so the journals are also searched as plain bytes.
//! Nothing that is found there is believed before its MAC holds.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use fjall::Slice;
use serde::de::IgnoredAny;
use talon_domain::ids::{Mac, Seq};

use crate::record::{HEADER_START, Header, MAC_BYTES, NO_MAC, RECORD_BYTES_MAX, split_stored};
use crate::store::{StoredValue, journals};
use crate::{LogError, PrivateCopy, Record, SigningKey, View};

type Scan = Peekable<Box<dyn Iterator<Item = Result<StoredValue, LogError>> + Send>>;

/// A store that may be damaged anywhere. It is quickest to ask for its records in order.
pub struct Salvage {
    /// As much of the store as opens, if any of it does.
    view: Option<View>,
    /// It is begun anew after each error, which steps over a block that cannot be read.
    scan: Option<Scan>,
    /// All that looks like a record in the journals, by the number that it claims.
    in_journals: BTreeMap<Seq, Vec<Slice>>,
    last: Seq,
}

impl Salvage {
    /// `signed_size` is how many records the store's checkpoint signs.
    pub fn of(copy: &PrivateCopy, signed_size: u64) -> Result<Self, LogError> {
        let whole = copy.open_unless_damaged()?;
        let opens_whole = whole.is_some();
        let store = if opens_whole { whole } else { copy.open_undamaged_part()? };
        let view = store.map(|store| store.view());
        let last_in_view = unless_damaged(|| view.as_ref().map_or(Ok(0), View::last_seq))?;
        // A key that was changed can have any number, so the last one counts only if a record bears it out.
        let has_its_record =
            |last: &Seq| view.as_ref().is_some_and(|view| view.log_of(*last).is_ok());
        let last_in_view = last_in_view.filter(has_its_record);

        // Healthy journals may end in a torn write, which fjall is right to drop and which must stay dropped.
        let has_healthy_journals =
            opens_whole && last_in_view.is_some_and(|last| last >= signed_size);
        let in_journals =
            if has_healthy_journals { BTreeMap::new() } else { search_journals(copy.original())? };
        let mut last = signed_size.max(last_in_view.unwrap_or(0));
        for (&seq, _) in in_journals.range(last.saturating_add(1)..) {
            // A number that stands apart is a damaged one. One missing before it is a damaged header.
            if seq - last <= 2 || in_journals.contains_key(&(seq - 1)) {
                last = seq;
            }
        }
        Ok(Self { view, scan: None, in_journals, last })
    }

    /// The last record that is known to have been written.
    pub fn last(&self) -> Seq {
        self.last
    }

    /// The part of the store that opens, for its tree.
    pub fn view(&self) -> Option<&View> {
        self.view.as_ref()
    }

    /// Gives the record `seq`, if the store has bytes for it that follow `previous` under one of these keys.
    pub fn record(
        &mut self,
        seq: Seq,
        previous: &Mac,
        key: &SigningKey,
    ) -> Result<Option<Record>, LogError> {
        first_authentic(self.values_of(seq)?, seq, &[*previous], key)
    }

    /// Gives each record from `first` on whose MAC holds after the stored MAC of the one before it.
    pub fn into_intact(
        mut self,
        first: Seq,
        key: SigningKey,
    ) -> impl Iterator<Item = Result<Record, LogError>> + Send {
        let mut previous_macs = vec![NO_MAC];
        let mut next_if_intact = move |salvage: &mut Self, seq| {
            let values = salvage.values_of(seq)?;
            let macs = values.iter().filter_map(|value| Some(split_stored(value)?.0)).collect();
            first_authentic(values, seq, &std::mem::replace(&mut previous_macs, macs), &key)
        };
        // The record before the first is read only for its MAC.
        (first.saturating_sub(1).max(1)..=self.last)
            .filter_map(move |seq| next_if_intact(&mut self, seq).transpose())
            .filter(move |read| !read.as_ref().is_ok_and(|record| record.seq < first))
    }

    fn values_of(&mut self, seq: Seq) -> Result<Vec<Slice>, LogError> {
        let mut values = self.in_journals.get(&seq).cloned().unwrap_or_default();
        match unless_damaged(|| self.scan_to(seq))? {
            Some(stored) => values.extend(stored),
            None => self.scan = None,
        }
        Ok(values)
    }

    fn scan_to(&mut self, seq: Seq) -> Result<Option<Slice>, LogError> {
        let Some(view) = &self.view else { return Ok(None) };
        let scan = self.scan.get_or_insert_with(|| {
            let values: Box<dyn Iterator<Item = _> + Send> = Box::new(view.stored_from(seq));
            values.peekable()
        });
        let is_due = |next: &Result<StoredValue, LogError>| {
            !next.as_ref().is_ok_and(|stored| stored.filed_under > seq)
        };
        while let Some(stored) = scan.next_if(is_due) {
            let stored = stored?;
            if stored.filed_under == seq {
                return Ok(Some(stored.value));
            }
        }
        Ok(None)
    }
}

/// Gives `None` if a read fails because of what is stored. Damaged files can also make fjall panic.
pub fn unless_damaged<T>(
    read: impl FnOnce() -> Result<T, LogError>,
) -> Result<Option<T>, LogError> {
    match panic::catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => Ok(Some(value)),
        Ok(Err(error)) if !error.is_about_stored_bytes() => Err(error),
        Ok(Err(_)) | Err(_) => Ok(None),
    }
}

fn first_authentic(
    values: Vec<Slice>,
    seq: Seq,
    previous_macs: &[Mac],
    key: &SigningKey,
) -> Result<Option<Record>, LogError> {
    for value in values {
        for previous in previous_macs {
            match Record::open(value.clone(), seq, previous, key) {
                Ok(record) => return Ok(Some(record)),
                Err(error) if error.is_about_stored_bytes() => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(None)
}

/// Journals are not compressed, so each record in one stands right after its MAC. A record is one item of
/// CBOR, which says where it ends.
fn search_journals(store: &Path) -> Result<BTreeMap<Seq, Vec<Slice>>, LogError> {
    let mut found: BTreeMap<Seq, Vec<Slice>> = BTreeMap::new();
    for journal in journals(store)? {
        let bytes = std::fs::read(&journal).map_err(LogError::io(&journal))?;
        for start in memchr::memmem::find_iter(&bytes, &HEADER_START) {
            let Some(mac_start) = start.checked_sub(MAC_BYTES) else { continue };
            let longest = &bytes[start..bytes.len().min(start + RECORD_BYTES_MAX)];
            let Some(header) = Header::decode(longest) else { continue };
            let mut rest = longest;
            // Where the record itself is damaged, its MAC is still of use to the next one.
            let length = match ciborium::from_reader::<IgnoredAny, _>(&mut rest) {
                Ok(IgnoredAny) => longest.len() - rest.len(),
                Err(_) => 0,
            };
            found
                .entry(header.seq)
                .or_default()
                .push(Slice::new(&bytes[mac_start..start + length]));
        }
    }
    Ok(found)
}
