//! Tests that the values which a tool's result had come back in the next call, and in no other.

use super::*;
use crate::actions::{catalog, to};

const PSEUDONYMS: &str = "{defaults: {pii_action: redact, pseudonyms: true}}";
const ADDRESS: &str = "ana@example.org";
const IBAN: &str = "DE89 3704 0044 0532 0130 00";

async fn desk_of(baseline: &str, approvals: &str) -> (Desk, ToolServer) {
    let server =
        ToolServer::start(["read", "write"].map(|name| text_tool(name, "")).into()).await.unwrap();
    let desk = serve(site(baseline, &agent_with(&all_tools_of(&server), "", approvals))).await;
    desk.until_listed("read").await;
    (desk, server)
}

/// Has the server return a text, and returns what the agent is given of it.
async fn read(desk: &Desk, server: &ToolServer, session: &str, text: &str) -> String {
    server.served().script.push_back(result_with(text));
    text_in(&desk.call_in(session, "read", json!({})).await).into()
}

async fn write(desk: &Desk, session: &str, text: &str) -> Value {
    desk.call_in(session, "write", json!({ "text": text })).await
}

fn last_written(server: &ToolServer) -> Value {
    server.served().calls.last().unwrap().0["arguments"]["text"].clone()
}

#[tokio::test]
async fn a_text_that_is_read_and_written_back_is_what_it_was() {
    let (desk, server) = desk_of(PSEUDONYMS, "").await;
    for file in [
        format!("From: Ana <{ADDRESS}>\r\nIBAN {IBAN}\n\"{ADDRESS}\", [{ADDRESS}], {{{ADDRESS}}}"),
        format!("[{ADDRESS}](mailto:{ADDRESS}) and https://crm.example/?to=ana%40example.org"),
        format!(
            "C:\\Users\\{ADDRESS}\\Docs, CORP\\{ADDRESS}, Call%20+49 170 1234567, &lt;{ADDRESS}&gt;"
        ),
        format!("{IBAN}(https://example.org) {ADDRESS} <{ADDRESS}> ${{{ADDRESS}}}"),
        format!(
            "name,email,iban\nAna,{ADDRESS},{IBAN}\nBo,BO@EXAMPLE.ORG,DE89370400440532013000\n"
        ),
        format!("{{\n  \"{ADDRESS}\": {{\"card\": 4111111111111111, \"iban\": \"{IBAN}\"}}\n}}"),
    ] {
        let given = read(&desk, &server, "flow", &file).await;
        assert!(
            !given.contains(ADDRESS) && !given.contains(IBAN) && !given.contains("4111"),
            "{given}"
        );
        assert_eq!(told(&write(&desk, "flow", &given).await), "succeeded", "{given}");
        assert_eq!(last_written(&server), file);
    }
    desk.assert_holds_none_of(&[ADDRESS, IBAN]);
}

#[tokio::test]
async fn the_reviewer_sees_the_values_and_the_agent_does_not() {
    let (mut desk, server) = desk_of(PSEUDONYMS, &finance_approves("write")).await;
    let lead = desk.approver("lead", "finance");
    let given = read(&desk, &server, "", &format!("Pay {IBAN}")).await;
    desk.site.run("keys rotate vault").unwrap();
    desk.restart().await;
    let pending = write(&desk, "", &given).await;
    let shown = desk.run_as(&lead, &format!("approvals show {}", approval(&pending))).stdout;
    assert!(shown.contains(IBAN) && !shown.contains("Warning"), "{shown}");
    let id = pending["structuredContent"]["operationId"].as_str().unwrap();
    assert_eq!(desk.agent(&format!("GET {id}")).await.1["operation"]["review"]["text"], given);

    let as_a_key = desk.call_in("", "write", json!({ &given: 1 })).await;
    assert!(
        told(&as_a_key) == "action_schema_invalid error" && !as_a_key.to_string().contains("DE89"),
        "{as_a_key}"
    );

    desk.decide(&lead, approval(&pending), "approve").await;
    desk.finish(&pending).await;
    assert_eq!(last_written(&server), format!("Pay {IBAN}"));
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_placeholder_that_is_left_is_refused_over_mcp() {
    let (desk, server) = desk_of(PSEUDONYMS, "").await;
    let given = read(&desk, &server, "flow", ADDRESS).await;
    let misspelt = format!("{}]", &given[..given.len() - 2]);
    for (session, text) in
        [("other", &*given), ("", &given), ("flow", "[EMAIL]"), ("flow", &misspelt)]
    {
        assert_eq!(told(&write(&desk, session, text).await), "argument_redacted error", "{text}");
    }
    assert_eq!(desk.last_record().await["policy_decision"]["reason_code"], "argument_redacted");

    let agent = agent_with(&all_tools_of(&server), "", "");
    desk.set_policy(REDACT, &agent).await;
    let given = read(&desk, &server, "flow", ADDRESS).await;
    assert_says(text_in(&write(&desk, "flow", &given).await), "pseudonyms restores those");
    assert_eq!(server.served().calls.len(), 2);
    desk.set_policy("{defaults: {pii_action: warn}}", &agent).await;
    assert_eq!(told(&write(&desk, "flow", "Dear [EMAIL]").await), "succeeded");
}

#[tokio::test]
async fn a_placeholder_over_rest_is_flagged_to_the_reviewer() {
    let desk = Desk::open(FINANCE).await;
    desk.set_policy(PSEUDONYMS, &catalog(&to(&desk.payments), FINANCE)).await;
    let lead = desk.approver("lead", "finance");
    let (status, body) =
        desk.establish("op-1", r#"{"order":"A-1","eur":40,"memo":"to [IBAN]"}"#).await;
    assert_eq!((status, &body["operation"]["placeholder_in_arguments"]), (202, &json!(true)));
    assert_says(desk.run_as(&lead, "approvals list").stdout, "An argument holds a placeholder");
    assert_eq!(
        desk.establish("op-2", FORTY).await.1["operation"].get("placeholder_in_arguments"),
        None
    );
}

#[tokio::test]
async fn values_are_erased_by_their_text_their_session_or_their_operation() {
    let (desk, server) = desk_of(PSEUDONYMS, "").await;
    let address = read(&desk, &server, "flow", ADDRESS).await;
    let iban = read(&desk, &server, "flow", IBAN).await;
    let arguments = json!({ "text": read(&desk, &server, "", ADDRESS).await }).to_string();
    assert_eq!(told(&desk.call("write", &arguments, "op-1").await), "succeeded");

    assert_says(
        desk.site.run("audit erase --containing ANA@example.org --dry-run").unwrap(),
        "behind 2 pseudonyms",
    );
    assert_says(
        desk.site.run("audit erase --containing ANA@example.org").unwrap(),
        "behind 2 pseudonyms",
    );
    assert_eq!(told(&write(&desk, "flow", &address).await), "argument_redacted error");
    // A retry is known for one, though its pseudonym has no value any more.
    assert_eq!(told(&desk.call("write", &arguments, "op-1").await), "succeeded");
    assert_eq!(told(&write(&desk, "flow", &iban).await), "succeeded");
    desk.site.run("audit erase --session flow").unwrap();
    assert_eq!(sealed(&desk.site, "pseudonyms").len(), 0);

    read(&desk, &server, "", IBAN).await;
    server.served().script.push_back(result_with(IBAN));
    desk.call("read", "{}", "op-2").await;
    assert_eq!(sealed(&desk.site, "pseudonyms").len(), 1);
    desk.site.run("audit erase --operation op-2").unwrap();
    assert_eq!(sealed(&desk.site, "pseudonyms").len(), 0);
}

#[tokio::test]
async fn a_value_from_json_text_keeps_its_escapes_in_json_and_loses_them_alone() {
    let (desk, server) = desk_of(PSEUDONYMS, "").await;
    let line = r#"  "owner": "j\u00fcrgen@example.org", "password": "Tr0ub\"4dor\\nx9Kq","#;
    let file = format!("{{\n{line}\n  \"also\": \"jürgen@example.org\"\n}}");
    let given = read(&desk, &server, "", &file).await;
    assert!(!given.contains("rgen@") && !given.contains("4dor"), "{given}");
    let password = serde_json::from_str::<Value>(&given).unwrap()["password"].take();
    for (written, expected) in [
        (given.clone(), file.clone()),
        (format!("// note\n{given}"), format!("// note\n{file}")),
        (given.lines().nth(1).unwrap().into(), line.into()),
        (password.as_str().unwrap().into(), r#"Tr0ub"4dor\nx9Kq"#.into()),
    ] {
        write(&desk, "", &written).await;
        assert_eq!(last_written(&server), expected);
    }
}

#[tokio::test]
async fn a_value_that_a_tool_repeats_is_hidden_again() {
    let (desk, server) = desk_of(PSEUDONYMS, "").await;
    let given = read(&desk, &server, "", "DB_PASSWORD=Tr0ub4dor-x9Kq").await;
    let pseudonym = given.strip_prefix("DB_PASSWORD=").unwrap();
    server.served().script.push_back(result_with("no match for xTr0ub4dor-x9Kqx"));
    assert_eq!(text_in(&write(&desk, "", pseudonym).await), format!("no match for x{pseudonym}x"));
    assert_eq!(last_written(&server), "Tr0ub4dor-x9Kq");
}

#[tokio::test]
async fn a_files_own_placeholder_can_be_written_back_in_that_session() {
    let (desk, server) = desk_of(PSEUDONYMS, "").await;
    let file = format!("Dear [EMAIL], ask {ADDRESS}");
    let given = read(&desk, &server, "flow", &file).await;
    assert_eq!(told(&write(&desk, "flow", &given).await), "succeeded");
    assert_eq!(last_written(&server), file);
    for (session, text) in [("flow", "[EMAIL] and [IBAN]"), ("other", "[EMAIL]")] {
        assert_eq!(told(&write(&desk, session, text).await), "argument_redacted error");
    }
}
