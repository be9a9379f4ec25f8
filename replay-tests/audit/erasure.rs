//! Tests what an erasure finds, what it says that it cannot reach, and its record.

use super::*;
use crate::actions::KEY;
use crate::rig;

fn sealed_operations(site: &Site) -> usize {
    rig::sealed(site, "operations").len()
}

#[tokio::test]
async fn an_erasure_destroys_what_it_names_and_the_chain_still_verifies() {
    let (desk, _) = lived_in().await;
    desk.establish("op-2", r#"{"order":"B-2","eur":1,"memo":["for J\u00fcrgen"]}"#).await;
    let erased =
        |words: &str| desk.site.json(&format!("audit erase {words}")).unwrap()["count"].take();
    let files = || rig::sealed(&desk.site, "operations").len();
    assert_eq!(
        (erased("--containing LEDGER --dry-run"), erased("--containing order"), files()),
        (json!(1), json!(0), 3)
    );
    assert_eq!((erased("--containing JÜRGEN"), files()), (json!(1), 2));
    assert_eq!(desk.steps("op-2")[2..], ["approval_cancelled", "content_erased"]);
    assert_eq!(
        (erased("--session flow"), erased("--operation op-1"), files()),
        (json!(1), json!(0), 0)
    );
    assert_says(desk.site.run("audit verify --session flow").unwrap(), "Lifecycle: VALID");
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_value_is_found_however_it_was_spelled() {
    let desk = Desk::open(FINANCE).await;
    let memos = [
        ("pay DE89 3704 0044 0532 0130 00", "DE89370400440532013000"),
        ("Herr Mu\u{308}ller", "MÜLLER"),
        ("https://shop.example/?to=ana%40example.org", "ana@example.org"),
        (r#"{"name":"Zo\u00eb"}"#, "Zoë"),
    ];
    for (number, (memo, _)) in memos.iter().enumerate() {
        let arguments = json!({ "order": "B-2", "eur": 1, "memo": memo }).to_string();
        assert_eq!(desk.establish(&format!("op-{number}"), &arguments).await.0, 202);
    }
    for (number, (_, value)) in memos.iter().enumerate() {
        let erased = desk.site.json(&format!("audit erase --containing {value}")).unwrap();
        assert_eq!(
            (&erased["count"], &erased["operations"][0]["operation_id"]),
            (&json!(1), &json!(format!("op-{number}")))
        );
    }
    assert_eq!(sealed_operations(&desk.site), 0);
    assert_says(failure(&desk.site, "audit erase --containing \u{200b}"), "no visible character");
    for scope in ["--agent mistyped", "--tenant mistyped"] {
        let erase = format!("audit erase --containing ana {scope}");
        assert_says(failure(&desk.site, &erase), "no such tenant or agent");
    }
    assert_says(
        failure(&desk.site, "audit erase --containing ana --receipt talon.config.yaml"),
        "may be another receipt",
    );
}

#[tokio::test]
async fn an_erasure_reaches_end_users_and_says_what_it_leaves() {
    let (site, payments) = Desk::site(FINANCE).await;
    site.agent("b", "  use_case: {owners: {business: lima@example.com}}").unwrap();
    let desk = Desk { rig: Rig::on(site).await, payments };
    desk.request("refund-for-Lima").await;
    desk.send(&in_session("chat-with-lima", "hello").header("x-talon-end-user", "Ana Lima")).await;
    desk.site.run("agents keys add a --holder bo.lima@example.com").unwrap();
    desk.approver("c.lima", "finance");

    let of_one_agent = desk.site.json("audit erase --containing lima --agent a --dry-run").unwrap();
    assert_eq!(
        (&of_one_agent["names"], of_one_agent["remaining_names"].as_array().unwrap().len()),
        (&Value::Null, 1)
    );
    let said = desk.site.run("audit erase --containing lima").unwrap();
    for part in [
        "Erased the name behind per_",
        "The id of operation refund-for-Lima, of agent a, holds the value",
        "The id of session chat-with-lima, of agent a, holds the value",
        "Ids are permanent",
        "who signs in or holds a key",
        "matches too",
        "The configuration files hold the value",
    ] {
        assert_says(&said, part);
    }
    assert_says(desk.site.run("audit erase --person Ana --dry-run").unwrap(), "No sealed name");
    assert_eq!(
        desk.site.json("audit erase --containing lima --dry-run").unwrap()["names"],
        Value::Null
    );
    assert_says(desk.site.run("people").unwrap(), "bo.lima@example.com");
}

/// The first release sealed a request's arguments before it knew that the request would be refused.
#[tokio::test]
async fn an_erasure_reaches_files_that_no_event_names() {
    crate::rig::stay_embedded();
    let mut desk = Desk::open(FINANCE).await;
    desk.request("op-1").await;
    let only_folder = |site: &Site| {
        site.files("data/sealed/operations").unwrap()[0].0.parent().unwrap().to_owned()
    };
    let of_op_1 = only_folder(&desk.site);
    desk.stop().await;
    desk.site.copy_dir("data", "earlier").unwrap();
    desk.resume();
    for (id, memo) in [("op-2", "for Jürgen"), ("op-3", "IBAN DE89 3704 0044 0532 0130 00")] {
        desk.establish(id, &json!({ "order": "B-2", "eur": 1, "memo": memo }).to_string()).await;
    }
    let reference = desk.admin("GET /v1/operations/op-2").await["operation_ref"].take();
    desk.stop().await;
    let files = desk.site.files("data/sealed/operations").unwrap();
    desk.site.copy_dir("earlier", "data").unwrap();
    for (path, bytes) in files {
        // A conflict left its arguments beside those of the operation whose id it had used.
        let is_a_conflict = path.to_str().unwrap().contains(reference.as_str().unwrap());
        let path = if is_a_conflict { of_op_1.join(path.file_name().unwrap()) } else { path };
        desk.site.write(path.to_str().unwrap(), bytes).unwrap();
    }

    assert_eq!(sealed_operations(&desk.site), 3);
    for (value, left) in [("DE89370400440532013000", 2), ("jürgen", 0)] {
        let erased = desk.site.json(&format!("audit erase --containing {value}")).unwrap();
        assert_eq!((&erased["count"], sealed_operations(&desk.site)), (&json!(1), left));
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[tokio::test]
async fn an_erasure_that_is_killed_at_any_point_is_recorded_or_has_removed_nothing() {
    use crate::stores::kills::{prepare, run_killed};

    crate::rig::stay_embedded();
    let (mut desk, _) = lived_in().await;
    desk.request("op-2").await;
    // Opening the store again trims the journal's preallocated end, which keeps this test quick.
    desk.restart().await;
    desk.stop().await;
    let site = &desk.site;
    prepare(site);
    let mut resumed = 0;
    for step in (0..).take_while(|step| run_killed(site, "audit erase --containing A-1", *step)) {
        let has_begun = !evidence(site, "--type erasure").is_empty();
        assert!(has_begun || sealed_operations(site) == 3, "files went unrecorded at step {step}");
        let again = site.run("audit erase --containing A-1").unwrap();
        resumed += usize::from(again.contains("had been interrupted, and is now finished"));
        let records = evidence(site, "--type erasure");
        assert_eq!(records[1]["change"]["counts"]["operations"], 2, "at step {step}");
        assert_eq!(sealed_operations(site), 0);
        assert_eq!(desk.steps("op-2").last().unwrap(), "content_erased");
    }
    assert!(resumed >= 4, "only {resumed} kills fell inside the erasure");
}

#[tokio::test]
async fn a_stranger_verifies_the_receipt_which_holds_no_value() {
    let (desk, _) = lived_in().await;
    let erased = desk
        .site
        .json("audit erase --containing checked --reference DSR-17 --receipt receipt")
        .unwrap();
    let id = erased["erasure_id"].as_str().unwrap();
    let receipt = desk.site.read("receipt").unwrap();
    assert_eq!(desk.site.run(&format!("audit receipt {id}")).unwrap(), receipt);
    assert_says(&receipt, erased["operations"][0]["operation_ref"].as_str().unwrap());
    desk.assert_holds_none_of(&["checked"]);

    let stranger = empty_site();
    stranger.write("key", desk.site.run("log verifier-key").unwrap()).unwrap();
    stranger.write("receipt", &receipt).unwrap();
    let verify = "audit verify --file receipt --verifier-key key";
    let said = stranger.run(verify).unwrap();
    assert_says(&said, &format!("erasure {id} for DSR-17"));
    assert_says(&said, "has finished: 1 operation, 0 runs, 0 names and 0 pseudonyms");
    stranger.write("receipt", receipt.replace(r#""operations":1"#, r#""operations":9"#)).unwrap();
    assert_says(failure(&stranger, verify), "`change.counts.operations` does not follow");
    assert_says(failure(&desk.site, "audit receipt era_00"), "no erasure with that id");
    assert_eq!(answer(desk.rest(&format!("GET /v1/erasures/{id}/receipt"), KEY)).await.0, 401);
}
