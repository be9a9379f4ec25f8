//! The golden logs: one for each format and version of the rules, with its expected views and export.
//!
//! `TALON_UPDATE=log cargo test golden` makes the newest anew, which is only for one that is not
//! released. Any other value rewrites what is expected of it. What is expected of an earlier log never
//! changes: today's views of it may only add to that.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ciborium::Value as Cbor;
use serde::de::DeserializeOwned;
use talon_domain::access::AccessEvent;
use talon_domain::action::{Change, OperationStatus};
use talon_domain::audit::Lifecycle;
use talon_domain::custody::CustodyEvent;
use talon_domain::event::{Entry, Event};
use talon_domain::run::RunChange;
use talon_log::{Archive, Item};

use super::*;

const FORMATS: [&str; 10] = [
    "format-1",
    "format-1-rules-2",
    "format-1-rules-3",
    "format-1-stored-objects",
    "format-1-detectors",
    "format-1-interceptor-and-mcp",
    "format-1-wildcard-tools",
    "format-1-flow-rules",
    "format-1-people",
    "format-1-rules-4",
];

fn golden(format: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../replay-tests/golden").join(format).join(name)
}

/// A data directory as one file, since git keeps no empty directory. Each path comes with its
/// bytes, if it has any.
type Packed = Vec<(PathBuf, Option<Cbor>)>;

fn pack(site: &Site) -> Packed {
    let found = walkdir::WalkDir::new(site.path("data")).sort_by_file_name().into_iter();
    let kept = found.filter_entry(|entry| {
        !["replaced", "damaged", "retired", "admin"]
            .iter()
            .any(|name| entry.file_name().to_string_lossy().starts_with(name))
    });
    kept.map(Result::unwrap)
        .map(|entry| {
            (
                entry.path().strip_prefix(site.path("")).unwrap().into(),
                fs::read(entry.path()).ok().map(Cbor::Bytes),
            )
        })
        .collect()
}

fn unpack(format: &str) -> Site {
    let site = empty_site();
    let packed = fs::read(golden(format, "directory.cbor")).unwrap();
    for (path, bytes) in ciborium::from_reader::<Packed, _>(&packed[..]).unwrap() {
        let path = site.path("").join(path);
        match bytes {
            Some(bytes) => fs::write(&path, bytes.into_bytes().unwrap()).unwrap(),
            None => fs::create_dir(&path).unwrap(),
        }
    }
    site.write("talon.config.yaml", "data_dir: data").unwrap();
    site
}

fn entries(format: &str) -> Vec<Entry> {
    let mut archive = Archive::open(
        fs::File::open(golden(format, "backup.talon")).unwrap(),
        talon_engine::verifier_key_in,
    )
    .unwrap();
    std::iter::from_fn(|| {
        if let Item::Record(record) = archive.next_item().unwrap() {
            talon_engine::entry_of(&record).ok()
        } else {
            None
        }
    })
    .collect()
}

/// Returns an enum's variants, taken from the message with which serde refuses an unknown one.
fn kinds_of<T: DeserializeOwned + std::fmt::Debug>() -> BTreeSet<String> {
    let refusal = serde_json::from_str::<T>("\"?\"").unwrap_err().to_string();
    refusal.split('`').skip(3).step_by(2).map(Into::into).collect()
}

fn kind(tagged: Value) -> String {
    tagged.as_str().or_else(|| Some(tagged.as_object()?.keys().next()?)).unwrap().into()
}

fn documents_in(text: &str) -> Value {
    serde_json::Deserializer::from_str(text).into_iter::<Value>().map(Result::unwrap).collect()
}

/// Fails unless `today` has every value that an earlier Talon showed. It may have more fields, and more
/// reasons for attention.
fn assert_keeps(earlier: &Value, today: &Value, place: &str) {
    match (earlier, today) {
        (Value::Object(members), Value::Object(_)) => {
            // A manifest signs the records as they are shown, so it changes with each added field.
            for (name, member) in members.iter().filter(|(name, _)| *name != "manifest") {
                assert_keeps(member, &today[name], &format!("{place}.{name}"));
            }
        }
        (Value::Array(reasons), Value::Array(now)) if place.ends_with(".attention") => {
            assert!(reasons.iter().all(|reason| now.contains(reason)), "{place} is {today}");
        }
        (Value::Array(items), Value::Array(now)) if items.len() == now.len() => {
            for (index, (item, now)) in items.iter().zip(now).enumerate() {
                assert_keeps(item, now, &format!("{place}.{index}"));
            }
        }
        _ => assert_eq!(earlier, today, "{place}"),
    }
}

#[tokio::test]
async fn the_golden_logs_open_whole_and_hold_every_kind_of_event() {
    crate::rig::stay_embedded();
    let update = std::env::var("TALON_UPDATE").ok();
    let newest = FORMATS[FORMATS.len() - 1];
    let told = story::tell().await;
    told.site.run("replay check").unwrap();
    if update.as_deref() == Some("log") {
        fs::create_dir_all(golden(newest, "")).unwrap();
        fs::write(
            golden(newest, "directory.cbor"),
            talon_domain::encoding::to_cbor(&pack(&told.site)),
        )
        .unwrap();
        told.site
            .run(&format!("backup --output {}", golden(newest, "backup.talon").display()))
            .unwrap();
    }
    for format in FORMATS {
        let site = unpack(format);
        let until = entries(format).len();
        let expected = [
            ("session.json", "replay session flow --json".into()),
            ("operation.json", "replay operation op-1 --json".into()),
            ("fleet.json", format!("replay fleet --json --until {until}")),
            ("check.json", "replay check --json".into()),
            ("export.ndjson", "audit export --format ndjson".into()),
            (
                "signed.json",
                "audit export --format signed-json --session flow --with-content".into(),
            ),
        ];
        for (name, words) in expected {
            let shown = site.run(&words).unwrap();
            if update.is_some() && format == newest {
                fs::write(golden(format, name), &shown).unwrap();
            }
            let stored = fs::read_to_string(golden(format, name)).unwrap();
            if format == newest {
                assert!(shown == stored, "{format}/{name} differs");
            } else {
                let place = format!("{format}/{name}");
                assert_keeps(&documents_in(&stored), &documents_in(&shown), &place);
            }
        }
        let stored_view = site.json("session show flow").unwrap();
        site.run(&format!(
            "audit verify --session flow --file {}",
            golden(format, "signed.json").display()
        ))
        .unwrap();
        site.run(&format!("restore --replace {}", golden(format, "backup.talon").display()))
            .unwrap();
        assert_eq!(
            [&site.json("session show flow").unwrap(), &site.json("replay session flow").unwrap()],
            [&stored_view; 2]
        );
    }

    let events: Vec<_> = FORMATS.into_iter().flat_map(entries).map(|entry| entry.event).collect();
    let changes = events.iter().filter_map(|event| match event {
        Event::Operation(operation) => Some(kind(json!(operation.change))),
        _ => None,
    });
    assert_eq!(changes.collect::<BTreeSet<_>>(), kinds_of::<Change>());
    let of_runs = events.iter().filter_map(|event| match event {
        Event::Run(run) => Some(kind(json!(run.change))),
        _ => None,
    });
    assert_eq!(of_runs.collect::<BTreeSet<_>>(), kinds_of::<RunChange>());
    let of_access = events.iter().filter_map(|event| match event {
        Event::Access(change) => Some(kind(json!(change))),
        _ => None,
    });
    assert_eq!(of_access.collect::<BTreeSet<_>>(), kinds_of::<AccessEvent>());
    let of_custody = events.iter().filter_map(|event| match event {
        Event::Custody(change) => Some(kind(json!(change))),
        _ => None,
    });
    assert_eq!(of_custody.collect::<BTreeSet<_>>(), kinds_of::<CustodyEvent>());
    assert_eq!(
        events.iter().map(|event| kind(json!(event))).collect::<BTreeSet<_>>(),
        kinds_of::<Event>()
    );
}

#[test]
fn a_dispatch_with_no_approval_is_no_possible_lifecycle() {
    let follow = |entries: &[Entry]| {
        let mut lifecycle = Lifecycle::default();
        entries.iter().try_for_each(|entry| lifecycle.follow(entry))
    };
    let mut entries = entries(FORMATS[0]);
    assert_eq!(follow(&entries), Ok(()));
    for entry in &mut entries {
        if let Event::Operation(event) = &mut entry.event
            && let Change::ApprovalDecided { approves, .. } = &mut event.change
        {
            assert_eq!(
                (std::mem::take(approves), event.status),
                (true, OperationStatus::Authorized)
            );
        }
    }
    assert_eq!(follow(&entries), Err("this step cannot follow from the operation's status"));
}
