//! Tests cost reports, and the end users and tags that an app attributes its calls to.

use serde_json::{Value, json};

use super::company::*;
use crate::rig::*;

const END_USER: &str = "x-talon-end-user";
const TAGS: &str = "x-talon-tags";

/// Returns each line's name and cost.
fn lines(report: &Value) -> Vec<String> {
    let groups = report["groups"].as_array().unwrap().iter();
    groups.map(|line| format!("{}: {}", line["name"].as_str().unwrap(), line["cost"])).collect()
}

#[tokio::test]
async fn costs_are_grouped_by_any_combination_and_add_up_to_one_total() {
    let rig = company("{}").await;
    let alice = rig.key_for("a", "Alice").await;
    let bob = rig.key_for("b", "Bob").await;
    let calls = [
        rig.relayed(&alice, 50).header(END_USER, "kim@example.com").header(TAGS, "search, beta,"),
        rig.relayed(&alice, 50).header(END_USER, "=1+Müller".as_bytes()).header(TAGS, "Search"),
        rig.relayed(&bob, 50),
    ];
    for call in calls {
        assert_eq!(told(call).await, "200");
    }
    for (agent, output_cap) in [("c", 100), ("z", 200)] {
        let request = from_sandbox(agent, output_cap).header("X-Talon-End-User", "kim@example.com");
        assert_eq!(rig.send(&request).await, ALLOWED);
    }
    for sent in rig.provider.received().iter() {
        assert!(!sent.headers.contains_key(END_USER) && !sent.headers.contains_key(TAGS));
    }

    let by = |groupings: &str| rig.site.json(&format!("costs --by {groupings}")).unwrap();
    assert_eq!(
        lines(&by("team,holder,model")),
        ["dev / Alice / m: 0.08", "dev / Bob / m: 0.04", "ops /  / m: 0.1", "sales /  / m: 0.2"]
    );
    assert_eq!(
        lines(&by("Tenant,end-user")),
        [
            "acme / : 0.04",
            "acme / =1+Müller: 0.04",
            "acme / kim@example.com: 0.14",
            "zenith / kim@example.com: 0.2"
        ]
    );
    assert_eq!(lines(&by("tag")), [": 0.34", "beta: 0.04", "search: 0.08"]);
    assert_says(rig.site.run("costs --by tag").unwrap(), "can add up to more than the total");
    for groupings in ["agent", "key,provider", "day,month", "tag,end_user,holder"] {
        let report = by(groupings);
        assert_eq!(json!([report["total_cost"], report["requests"]]), json!([0.42, 5]));
        assert_eq!(report["groups_overlap"] == true, groupings.contains("tag"));
    }
    assert_eq!(lines(&by("agent --team DEV")), ["a: 0.08", "b: 0.04"]);
    assert_eq!(by("agent --month 2024-02")["until"], "2024-03-01T00:00:00Z");
    assert_eq!(by("agent --month last")["until"], by("agent")["from"]);
    assert_eq!(rig.site.json("costs --by-team").unwrap()["group_by"], "team");
    assert_says(failure(&rig.site, "costs --by team,colour"), "expected one or more of agent");

    rig.site.run("costs --by end_user --agent a --output month.csv").unwrap();
    let mut file = csv::Reader::from_path(rig.site.path("month.csv")).unwrap();
    let titles = file.headers().unwrap().clone();
    let rows: Vec<_> = file.records().map(Result::unwrap).collect();
    let cost = titles.iter().position(|title| title == "cost").unwrap();
    assert_eq!([&titles[0], &rows[0][0], &rows[0][cost]], ["end_user", "'=1+Müller", "0.04"]);
    let kim = &rows[1][1];
    let records = evidence(&rig.site, "--agent a");
    assert_eq!(records.iter().filter(|record| record["end_user"] == kim).count(), 2);

    let of_zenith =
        rig.rest("GET /v1/costs?group_by=end_user&format=csv", &rig.reader_of("zenith"));
    let table = of_zenith.send().await.unwrap().text().await.unwrap();
    assert_eq!((table.lines().count(), table.contains(kim)), (2, false), "{table}");

    for (path, bytes) in rig.site.files("data").unwrap() {
        assert!(memchr::memmem::find(&bytes, b"kim@example").is_none(), "the name is in {path:?}");
    }
    rig.site.run("audit erase --person kim@example.com").unwrap();
    assert_says(lines(&by("end_user")).join("; "), &format!("{kim}: 0.14"));
    assert!(!by("end_user").to_string().contains("kim@"));
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn only_a_call_that_may_go_on_stores_names() {
    let rig = company("{teams: {dev: {tokens_per_min: 100}}}").await;
    let limited = rig.key_for("a", "Alice").await;
    let free = rig.key_for("c", "Alice").await;
    assert_eq!(told(rig.relayed(&limited, 50).header(END_USER, "known")).await, "200");
    rig.site.run("agents disable z").unwrap();
    let files = sealed(&rig.site, "people").len();
    assert!(files > 0);

    assert_says(told(rig.relayed(&limited, 50).header(END_USER, "known")).await, "429");
    assert!(rig.last_record().await["end_user"].is_string());
    assert_says(told(rig.relayed(&limited, 50).header(END_USER, "new")).await, "429");
    assert_eq!(rig.send(&from_sandbox("z", 1).header(TAGS, "new")).await, "agent_disabled");
    let too_long = "x".repeat(257);
    let too_many = "t,".repeat(17);
    let malformed: [(&str, &[u8]); 4] = [
        (END_USER, too_long.as_bytes()),
        (END_USER, b"M\xfcller"),
        (TAGS, b"a\tb"),
        (TAGS, too_many.as_bytes()),
    ];
    for (header, value) in malformed {
        assert_eq!(told(rig.relayed(&free, 1).header(header, value)).await, "200");
        assert_says(&rig.last_record().await["gateway_annotations"], "labels_left_out_invalid");
    }
    assert_eq!(rig.send(&from_sandbox("c", 1).header(END_USER, &too_long)).await, ALLOWED);
    assert!(!rig.provider.received().last().unwrap().headers.contains_key(END_USER));
    assert_says(&rig.last_record().await["gateway_annotations"], "labels_left_out_invalid");
    assert_says(rig.admin("GET /v1/agents/c").await, "unattributed_calls");
    assert_eq!(sealed(&rig.site, "people").len(), files);
}

#[tokio::test]
async fn an_agent_that_has_used_up_its_new_names_goes_on_without_them() {
    stay_embedded();
    let rig = company("{}").await;
    let key = rig.key_for("a", "Alice").await;
    let mut calls = 0;
    while !rig.last_record().await.to_string().contains("labels_left_out_too_many_new_names") {
        assert!(calls < 200, "{calls} calls have each brought 16 new names");
        let tags: Vec<_> = (0..16).map(|tag| format!("{calls}-{tag}")).collect();
        assert_eq!(told(rig.relayed(&key, 1).header(TAGS, tags.join(","))).await, "200");
        calls += 1;
    }
    assert!(calls * 16 > 1000, "only {calls} calls");

    // A name that has been seen is served from memory, so it needs none of its files.
    std::fs::remove_dir_all(rig.site.path("data/sealed/people")).unwrap();
    assert_eq!(told(rig.relayed(&key, 1).header(TAGS, "0-0,0-1")).await, "200");
    assert_eq!(rig.last_record().await["tags"].as_array().unwrap().len(), 2);
    assert!(sealed(&rig.site, "people").is_empty());

    assert_eq!(rig.send(&from_sandbox("b", 1).header(TAGS, "new,to,another,agent")).await, ALLOWED);
    assert_eq!(rig.last_record().await["tags"].as_array().unwrap().len(), 4);
}
