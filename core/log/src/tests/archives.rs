//! Archives, whole and damaged.

use super::*;

fn archive_of(log: &Fixture, records: impl IntoIterator<Item = Seq>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = ArchiveWriter::start(&mut bytes, &log.note, b"").unwrap();
    for seq in records {
        writer.record(&log.store.view().record(seq, &key()).unwrap()).unwrap();
    }
    writer.file("keyring", b"sealed").unwrap();
    writer.end().unwrap();
    bytes
}

fn read(bytes: &[u8], key: Option<SigningKey>) -> Result<Option<Verified>, LogError> {
    let mut archive = Archive::open(bytes, verifier_key_in)?;
    archive.trust.key = key;
    loop {
        if let Item::End(verified) = archive.next_item()? {
            return Ok(Some(*verified));
        }
    }
}

#[test]
fn no_change_or_cut_goes_unnoticed() {
    let bytes = archive_of(&Fixture::new(), 1..=RECORDS);
    assert_eq!(read(&bytes, None).unwrap().unwrap().head.seq(), RECORDS);
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        assert!(read(&changed, None).is_err() && read(&bytes[..at], None).is_err(), "{at}");
    }
}

#[test]
fn damage_is_named_by_record_and_cause() {
    let log = Fixture::new();
    let mut bytes = archive_of(&log, 1..=RECORDS);
    let at = bytes.windows(9).position(|window| window == b"event 23.").unwrap();
    let cut = bytes[..at].to_vec();
    bytes[at] ^= 1;
    let cases = [
        (bytes, DamageKind::Changed, Some(23)),
        (cut, DamageKind::CutShort, Some(23)),
        (archive_of(&log, (1..=RECORDS).filter(|seq| *seq != 9)), DamageKind::Reordered, Some(9)),
        (archive_of(&log, 1..RECORDS), DamageKind::Missing, Some(RECORDS)),
        (
            archive_of(&Fixture { note: log.note.clone(), ..Fixture::saying("lie") }, 1..=RECORDS),
            DamageKind::Changed,
            None,
        ),
    ];
    for (bytes, kind, record) in cases {
        for key in [None, Some(key())] {
            assert_eq!(damage(read(&bytes, key)), (kind, Part::Archive, record));
        }
    }
    assert!(read(b"talon archive 3\n", None).unwrap_err().to_string().contains("newer format"));
}
