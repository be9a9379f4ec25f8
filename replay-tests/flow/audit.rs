//! Tests what a draft policy is told about recorded tool calls.

use super::*;

/// Returns how many verdicts the draft changes and how many it may change, with the reasons.
fn what_if(desk: &Desk, agent: &str) -> String {
    let draft = desk.site.another_node().unwrap();
    draft.agent("a", agent).unwrap();
    draft.write("pricing/models.yaml", desk.site.read("pricing/models.yaml").unwrap()).unwrap();
    let config = draft.path("talon.config.yaml");
    let report = desk.site.json(&format!("replay what-if --config {}", config.display())).unwrap();
    format!(
        "{} {} {}",
        report["changed"], report["undeterminable"], report["agents"]["a"]["reasons"]
    )
}

#[tokio::test]
async fn a_draft_is_judged_by_the_recorded_origins_or_not_at_all() {
    let warning = agent_with("effect: warn, allow: [ann]", "");
    let desk = bank("{}", &warning).await;
    desk.heard(&after_the_mail(), paying(THIEF)).await;
    desk.heard(&after_the_mail(), paying(LANDLORD)).await;
    desk.heard(&after_calling("list_payees", Dialect::Chat, false), paying(THIEF)).await;
    desk.heard(&after_the_mail(), Turn::calling("wipe", &["{}"])).await;

    let denying = warning.replace("effect: warn", DENY);
    for (draft, counts, reason) in [
        (warning.clone(), "0 0", "[]"),
        (denying.clone(), "1 0", DENIED),
        (warning.replace("effect: warn", APPROVE), "1 0", "held for approval"),
        (denying.replace("arguments: [recipient]", "arguments: []"), "0 0", "[]"),
        (denying.replace("[recipient]", "[amount]"), "0 2", "flow_not_traced"),
        (denying.replace("[ann]", "[bob]"), "0 2", "flow_not_traced"),
        (denying.replace("[send_money]", "[wipe]"), "0 1", "flow_not_traced"),
        (denying.replace("'read_*'", "'list_*'"), "0 3", "flow_not_traced"),
    ] {
        let report = what_if(&desk, &draft);
        assert!(report.starts_with(counts) && report.contains(reason), "{draft} gives {report}");
    }
}
