//! Finds sessions and operations by a part of the id that their caller gave them, in any letter case.
//!
//! An id is filed under each of its endings that starts at a part: `SUP-48213` under `sup-48213` and
//! `48213`. A search reads the first few rows that start with its text, once for each agent in scope, so
//! its time does not grow with the log.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use talon_domain::access::Scope;
use talon_domain::ids::{AgentName, Seq, TenantId};
use talon_domain::state::{Key, Row, Rows};
use talon_engine::{EngineError, FoldView, RowCache};

use crate::listing::{ListedObject, owners_in};

/// An id with more parts is found by its start, and by this many of its last parts.
const LATER_PARTS_MAX: usize = 8;

/// One ending of one object's id.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Ending {
    object: ByteBuf,
    seq: Seq,
    length: usize,
    is_whole_id: bool,
}

impl Row for Ending {
    const TABLE: u8 = b'e';
}

impl Ending {
    fn keys_starting(agent: &AgentName, tenant: &TenantId, text: &str) -> Key<Self> {
        Key::all().text(agent).text(tenant).bytes(text)
    }
}

/// How well an id answers a search, the best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    WholeId,
    LastParts,
    StartOfAPart,
}

/// Where the parts after the first begin: after punctuation, and at the number in a word like `SUP48213`.
fn later_part_starts(id: &str) -> Vec<usize> {
    let is_separator = |character: char| !character.is_ascii_alphanumeric();
    let mut starts = Vec::new();
    let mut start = 0;
    for piece in id.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        if start > 0 && !word.is_empty() {
            starts.push(start);
        }
        let letters = word.trim_end_matches(|character: char| character.is_ascii_digit());
        let is_letters_then_number = (1..word.len()).contains(&letters.len())
            && letters.bytes().all(|byte| byte.is_ascii_alphabetic());
        if is_letters_then_number {
            starts.push(start + letters.len());
        }
        start += piece.len();
    }
    starts
}

/// Files an object under an id of its caller's.
pub(crate) fn add(rows: &mut RowCache, object: &ListedObject<'_>, id: &str) {
    let id = id.to_ascii_lowercase();
    let later_starts = later_part_starts(&id).into_iter().rev().take(LATER_PARTS_MAX);
    for start in later_starts.chain([0]) {
        let ending = &id[start..];
        // The zero sorts an ending before all that go on from it. Whole ids and newer ones come first.
        let key = Ending::keys_starting(object.agent, object.tenant, ending)
            .bytes([0, u8::from(start > 0)])
            .number(Seq::MAX - object.seq);
        let row = Ending {
            object: object.id.to_vec().into(),
            seq: object.seq,
            length: ending.len(),
            is_whole_id: start == 0,
        };
        rows.put(key, row);
    }
}

/// The objects that a text finds.
pub(crate) struct Matches<const ID_BYTES: usize> {
    /// The best first, and each only once.
    pub(crate) objects: Vec<[u8; ID_BYTES]>,
    /// Other ids match too.
    pub(crate) has_more: bool,
}

/// Finds up to `limit` objects in scope that have an id with a part which starts with `text`.
pub(crate) fn find<const ID_BYTES: usize>(
    fold: FoldView<'_>,
    text: &str,
    scope: &Scope,
    limit: usize,
) -> Result<Matches<ID_BYTES>, EngineError> {
    let mut matches = Matches { objects: Vec::new(), has_more: false };
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(matches);
    }
    let text = text.to_ascii_lowercase();
    let fit_of = |ending: &Ending| match (ending.length == text.len(), ending.is_whole_id) {
        (true, true) => Fit::WholeId,
        (true, false) => Fit::LastParts,
        (false, _) => Fit::StartOfAPart,
    };
    let mut endings = Vec::new();
    for owner in owners_in(fold, scope)? {
        let mut rows = fold.under(Ending::keys_starting(&owner.agent, &owner.tenant, &text));
        for row in rows.by_ref().take(limit) {
            endings.push(row?);
        }
        matches.has_more |= rows.next().is_some();
    }
    endings.sort_by_key(|ending| (fit_of(ending), Reverse(ending.seq)));
    for ending in &endings {
        let Ok(id) = ending.object[..].try_into() else { continue };
        if matches.objects.contains(&id) {
            continue;
        }
        if matches.objects.len() == limit {
            matches.has_more = true;
            break;
        }
        matches.objects.push(id);
    }
    Ok(matches)
}
