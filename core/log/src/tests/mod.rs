//! Tests of the stored log: its format, and how verification names each kind of damage.

mod archives;
mod backlog;
mod proofs;

use base64::prelude::{BASE64_STANDARD, Engine};
use ciborium::Value;
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{LogId, Seq};
use talon_domain::time::Timestamp;
use tempfile::TempDir;

use crate::tree::{self, Frontier};
use crate::*;

const RECORDS: Seq = 40;

fn key() -> SigningKey {
    SigningKey::new(&[7; 32])
}

fn signer() -> CheckpointSigner {
    CheckpointSigner::new(LogId([1; 16]), &[[9; 32]])
}

fn verification<'a>(key: &'a SigningKey, note: Option<&'a str>) -> Verification<'a> {
    Verification { key, note, kept: None, verifier_key_in, depth: Depth::Whole, up_to: None }
}

fn verifier_key_in(event: &[u8]) -> Option<VerifierKey> {
    ciborium::from_reader::<String, _>(event).ok()?.parse().ok()
}

struct Fixture {
    store: Store,
    note: String,
    dir: TempDir,
}

impl Fixture {
    fn saying(word: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let store = Store::open(&dir.path().join("store")).unwrap();
        let mut log = Appender::new(store.clone(), key(), Head::empty(LogId([1; 16]))).unwrap();
        log.stage(Timestamp::default(), &to_cbor(&signer().verifier_key().to_string()));
        let mut note = String::new();
        for seq in 2..=RECORDS {
            log.stage(Timestamp::from_micros(seq as i64), &to_cbor(&format!("{word} {seq}.")));
            note = log.commit().unwrap().checkpoint(&signer());
        }
        Self { store, note, dir }
    }

    fn new() -> Self {
        Self::saying("event")
    }

    fn get(&self, seq: Seq) -> Vec<u8> {
        self.store.records.get(seq.to_be_bytes()).unwrap().unwrap().to_vec()
    }

    fn set(&self, seq: Seq, value: Vec<u8>) {
        self.store.records.insert(seq.to_be_bytes(), value).unwrap();
    }

    fn remove(&self, seq: Seq) {
        self.store.records.remove(seq.to_be_bytes()).unwrap();
    }

    fn check(&self) -> Result<Option<Verified>, LogError> {
        verification(&key(), Some(&self.note)).check(&self.store.view(), 0)
    }
}

#[track_caller]
fn damage(result: Result<Option<Verified>, LogError>) -> (DamageKind, Part, Option<Seq>) {
    match result {
        Err(LogError::Damaged(damage)) => (damage.kind, damage.part, damage.record),
        other => panic!("expected damage, got {other:?}"),
    }
}

#[test]
fn roots_and_notes_match_the_published_vectors() {
    // These are the entries and roots of github.com/transparency-dev/merkle, and the seed of RFC 8032.
    let entries = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657"];
    let mut tree = Frontier::default();
    let mut roots = Vec::new();
    for entry in entries.into_iter().chain(["606162636465666768696a6b6c6d6e6f"]) {
        tree.push(tree::leaf(&hex::decode(entry).unwrap()), |_, _| {});
        roots.push(hex::encode(tree.root()));
    }
    assert_eq!(roots[0], "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d");
    assert_eq!(roots[2], "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77");
    assert_eq!(roots[5], "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef");
    assert_eq!(roots[7], "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328");

    let seed = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";
    let mut signer =
        CheckpointSigner::new(LogId([0; 16]), &[hex::FromHex::from_hex(seed).unwrap()]);
    signer.origin = "example.com/talon".into();
    let verifier_key = "example.com/talon+996ad9ed+AddamAGCsQq31Uv+08lkBzoO4XLz2qYjJa8CGmj3B1Ea";
    assert_eq!(signer.verifier_key().to_string(), verifier_key);
    assert!(Checkpoint::sign(&tree, &signer).ends_with("L30HrZXrA192NAXcPjKVjAOs7Bov/DXE2gM=\n"));
}

#[test]
fn an_independent_verifier_accepts_our_checkpoint() {
    let verifier =
        signed_note::StandardVerifier::new(&signer().verifier_key().to_string()).unwrap();
    let note = signed_note::Note::from_bytes(Fixture::new().note.as_bytes()).unwrap();
    let known = signed_note::VerifierList::new(vec![Box::new(verifier)]);
    assert_eq!(note.verify(&known).unwrap().0.len(), 1);
}

#[test]
fn a_record_is_plain_cbor() {
    let record = Fixture::new().store.view().records(3, &key()).next().unwrap().unwrap();
    let expected: [Value; 6] = [
        1.into(),
        Value::Bytes(vec![1; 16]),
        3.into(),
        3.into(),
        Value::Bytes(key().id().0.to_vec()),
        "event 3.".into(),
    ];
    assert_eq!(ciborium::from_reader::<Vec<Value>, _>(record.bytes()).unwrap(), expected);
}

#[test]
fn the_stored_tree_gives_the_root_at_every_size() {
    let log = Fixture::new();
    let view = log.store.view();
    let mut grown = Frontier::default();
    for record in view.records(1, &key()) {
        grown.push(tree::leaf(record.unwrap().bytes()), |_, _| {});
        assert_eq!(view.tree_at(grown.size()).unwrap().root(), grown.root());
    }
    let verified = log.check().unwrap().unwrap();
    assert_eq!(verified.head.seq(), RECORDS);
    assert_eq!(verified.checkpoint.root, BASE64_STANDARD.encode(grown.root()));
}

#[test]
fn every_changed_byte_is_named_as_a_change() {
    let log = Fixture::new();
    for seq in [1, 17, RECORDS] {
        let original = log.get(seq);
        for at in 0..original.len() {
            let mut changed = original.clone();
            changed[at] ^= 1;
            log.set(seq, changed);
            assert_eq!(damage(log.check()), (DamageKind::Changed, Part::Chain, Some(seq)), "{at}");
        }
        log.set(seq, original);
    }
}

#[test]
fn a_removed_record_is_missing_even_if_the_rest_moves_up() {
    let log = Fixture::new();
    log.remove(9);
    assert_eq!(damage(log.check()), (DamageKind::Missing, Part::Chain, Some(9)));
    for seq in 9..RECORDS {
        log.set(seq, log.get(seq + 1));
    }
    assert_eq!(damage(log.check()), (DamageKind::Missing, Part::Chain, Some(9)));
}

#[test]
fn swapped_records_are_reordered() {
    let log = Fixture::new();
    let early = log.get(5);
    let late = log.get(30);
    log.set(5, late);
    log.set(30, early);
    assert_eq!(damage(log.check()), (DamageKind::Reordered, Part::Chain, Some(5)));
}

#[test]
fn a_valid_shorter_chain_fails_against_the_checkpoint() {
    let log = Fixture::new();
    (38..=RECORDS).for_each(|seq| log.remove(seq));
    assert_eq!(damage(log.check()), (DamageKind::CutShort, Part::Chain, Some(38)));
    (1..38).for_each(|seq| log.remove(seq));
    assert_eq!(damage(log.check()), (DamageKind::CutShort, Part::Chain, Some(1)));
}

#[test]
fn another_key_is_the_wrong_key() {
    let log = Fixture::new();
    let other = SigningKey::new(&[8; 32]);
    let result = verification(&other, Some(&log.note)).check(&log.store.view(), 0);
    assert_eq!(damage(result), (DamageKind::WrongKey, Part::Chain, Some(1)));
}

#[test]
fn a_changed_tree_node_is_caught() {
    let log = Fixture::new();
    log.store.tree.insert(tree::Subtree { level: 4, index: 1 }.key(), [0; 32]).unwrap();
    assert_eq!(damage(log.check()), (DamageKind::Changed, Part::Tree, Some(17)));
}

#[test]
fn the_checkpoint_must_be_there_signed_and_of_this_history() {
    let log = Fixture::new();
    let key = key();
    for depth in [Depth::Whole, Depth::Recent] {
        let with = |note| {
            damage(Verification { depth, ..verification(&key, note) }.check(&log.store.view(), 200))
        };
        let forged = log.note.replace("\n40\n", "\n39\n");
        let forked = Fixture::saying("fork").note;
        assert_eq!(with(None), (DamageKind::Missing, Part::Checkpoint, None));
        assert_eq!(with(Some(&forged)), (DamageKind::Changed, Part::Checkpoint, None));
        assert_eq!(with(Some(&forked)), (DamageKind::Changed, Part::Checkpoint, None));
    }
}

#[test]
fn a_newer_format_stops_the_reader() {
    let log = Fixture::new();
    let mut bytes = log.get(RECORDS).split_off(32);
    bytes[1] = 2;
    let mac = key().sign(&log.store.view().mac(RECORDS - 1).unwrap(), &bytes);
    log.set(RECORDS, [&mac.0[..], &bytes].concat());
    assert!(matches!(log.check(), Err(LogError::NewerFormat { seq: RECORDS, version: 2 })));
}

#[test]
fn a_byte_changed_in_the_journal_is_located_and_left_as_it_is() {
    let Fixture { store, note, dir } = Fixture::new();
    drop(store);
    let path = dir.path().join("store");
    // Opening the store again trims the journal's preallocated end, which keeps this test quick.
    drop(Store::open(&path).unwrap());
    let journal = store::journals(&path).unwrap().remove(0);
    let mut bytes = std::fs::read(&journal).unwrap();
    let at = bytes.windows(9).position(|window| window == b"event 23.").unwrap();
    bytes[at] ^= 1;
    std::fs::write(&journal, &bytes).unwrap();

    let result = verification(&key(), Some(&note))
        .of(&PrivateCopy::of(&path, dir.path()).unwrap())
        .map(|found| found.map(|(verified, _view)| verified));
    assert_eq!(damage(result), (DamageKind::Changed, Part::Chain, Some(23)));
    assert_eq!(std::fs::read(&journal).unwrap(), bytes);
}

#[test]
fn a_write_that_is_torn_inside_an_items_lengths_is_dropped_and_is_no_damage() {
    let Fixture { store, dir, .. } = Fixture::new();
    let note = Checkpoint::sign(&store.view().tree_at(RECORDS - 1).unwrap(), &signer());
    let last_stored = store.records.get(RECORDS.to_be_bytes()).unwrap().unwrap().to_vec();
    drop(store);
    let path = dir.path().join("store");
    drop(Store::open(&path).unwrap());
    let journal = store::journals(&path).unwrap().remove(0);
    let mut bytes = std::fs::read(&journal).unwrap();
    // An item's value follows its length, its length on disk, and its key. Only the first survives.
    let value = bytes.windows(last_stored.len()).position(|window| window == last_stored).unwrap();
    let length_on_disk = value - size_of::<Seq>() - size_of::<u32>();
    bytes[length_on_disk..].fill(0);
    std::fs::write(&journal, &bytes).unwrap();

    let copy = PrivateCopy::of(&path, dir.path()).unwrap();
    let (verified, _view) = verification(&key(), Some(&note)).of(&copy).unwrap().unwrap();
    assert_eq!(verified.head.seq(), RECORDS - 1);
}

#[test]
fn a_long_log_is_checked_in_parts_and_the_first_damage_is_named() {
    let log = Fixture::new();
    let mut more =
        Appender::new(log.store.clone(), key(), log.store.view().head().unwrap()).unwrap();
    for _ in 0..9000 {
        more.stage(Timestamp::default(), &[0]);
    }
    more.commit().unwrap();
    assert_eq!(log.check().unwrap().unwrap().head.seq(), 9040);
    for seq in [9000, 4521, 4520, 100] {
        log.set(seq, [log.get(seq), vec![0]].concat());
        assert_eq!(damage(log.check()), (DamageKind::Changed, Part::Chain, Some(seq)));
    }
}

#[test]
fn a_retired_key_verifies_its_own_records_and_signs_no_more() {
    let log = Fixture::new();
    let rotated = key().followed_by(&[8; 32]);
    let append = |key| {
        let mut more =
            Appender::new(log.store.clone(), rotated.clone(), log.store.view().head().unwrap())
                .unwrap();
        more.sign_with(key);
        more.stage(Timestamp::default(), &[0]);
        more.commit().unwrap();
        verification(&rotated, Some(&log.note)).check(&log.store.view(), 0)
    };
    assert!(append(rotated.clone()).is_ok());
    assert_eq!(damage(append(key())), (DamageKind::Changed, Part::Chain, Some(42)));
}

#[test]
fn a_kept_checkpoint_catches_a_rewrite_under_the_right_keys() {
    let honest = Fixture::new();
    let rewritten = Fixture::saying("lie");
    let key = key();
    let since = |log: &Fixture| {
        Verification { kept: Some(&honest.note), ..verification(&key, Some(&log.note)) }
            .check(&log.store.view(), 0)
    };
    assert!(since(&honest).is_ok() && rewritten.check().is_ok());
    assert_eq!(damage(since(&rewritten)), (DamageKind::Changed, Part::KeptCheckpoint, None));
}
