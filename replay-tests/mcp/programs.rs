//! Tests MCP servers that Talon runs itself, on standard input and output.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// It notes each start with its process id, and leaves a child of its own running. Like some older servers,
/// it exits at any first message but `initialize`.
const SERVER: &str = r#"#!/bin/sh
read -r line
case "$line" in *'"initialize"'*) ;; *) exit 1 ;; esac
sleep 600 >/dev/null 2>&1 &
echo "$$ $!" >> started
env > environment
printf '%s\n' "$@" > arguments
count=0
answer() {
    id=$(printf '%s' "$line" | sed 's/^{"jsonrpc":"2.0","id":\([0-9]*\).*/\1/')
    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"
}
say() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
tool() { printf '{"name":"%s","inputSchema":{"type":"object"}}' "$1"; }
answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}'
while read -r line; do
    case "$line" in
        *'"tools/list"'*) answer "{\"tools\":[$(tool count),$(tool crash),$(tool token)]}" ;;
        *'"name":"count"'*) count=$((count + 1)); say "$count" ;;
        *'"name":"token"'*) say "it is $TOKEN" ;;
        *'"name":"crash"'*) exit 1 ;;
    esac
done
"#;

const COMMAND: &str =
    "command: [../../server, 'private-folder', '$(touch hacked); *'], tools: ['*']";

fn site_with(script: &str, allowed: &str, source: &str, approvals: &str) -> Site {
    let site = site(REDACT, &agent_with(source, "", approvals));
    site.write("server", script).unwrap();
    std::fs::set_permissions(site.path("server"), PermissionsExt::from_mode(0o755)).unwrap();
    site.edit_config("gateway:", &format!("mcp: {{allowed_commands: [{allowed}]}}\ngateway:"))
        .unwrap();
    site
}

/// Returns the ids of every server that has started, and of its child.
fn processes(site: &Site) -> Vec<String> {
    let started = site.read("agents/a/started").unwrap_or_default();
    started.split_whitespace().map(String::from).collect()
}

/// A process that has ended may stay a zombie, if nothing here adopts orphans.
fn is_running(id: &str) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{id}/status"));
    status.is_ok_and(|status| !status.contains("(zombie)"))
}

fn has_a_running_process(site: &Site) -> bool {
    processes(site).iter().any(|id| is_running(id))
}

async fn count(desk: &Desk, session: &str) -> String {
    text_in(&desk.call_in(session, "count", json!({})).await).into()
}

#[tokio::test]
async fn a_program_gets_only_what_its_file_names_and_ends_with_talon() {
    let source = format!("{COMMAND}, env: {{LEVEL: 3}}, secrets: {{TOKEN: desk-token}}");
    let site = site_with(SERVER, "./server", &source, "");
    site.run("secrets set desk-token token-of-the-desk").unwrap();
    for command in ["validate", "doctor", "actions list", "reload"] {
        site.try_run(command).unwrap();
    }
    assert_eq!(processes(&site), [""; 0]);

    let mut desk = serve(site).await;
    desk.until_listed("count").await;
    assert_eq!(
        desk.site.read("agents/a/arguments").unwrap(),
        "private-folder\n$(touch hacked); *\n"
    );
    let environment = desk.site.read("agents/a/environment").unwrap();
    let mut names: Vec<_> =
        environment.lines().map(|line| line.split('=').next().unwrap()).collect();
    names.retain(|name| !["PWD", "OLDPWD", "SHLVL", "_"].contains(name));
    names.sort();
    assert_eq!(names, ["HOME", "LEVEL", "PATH", "TOKEN"]);
    assert_says(&environment, "TOKEN=token-of-the-desk");
    assert_eq!(text_in(&desk.call_in("", "token", json!({})).await), "it is [CREDENTIAL]");

    let mut counts = Vec::new();
    for session in ["", "flow", "", "flow", "flow"] {
        counts.push(count(&desk, session).await);
    }
    assert_eq!(counts, ["1", "1", "2", "2", "3"]);
    desk.site.run("secrets set desk-token a-newer-token").unwrap();
    assert_eq!(count(&desk, "").await, "1");
    assert_says(desk.site.read("agents/a/environment").unwrap(), "TOKEN=a-newer-token");
    desk.assert_holds_none_of(&["private-folder", "token-of-the-desk"]);

    assert!(has_a_running_process(&desk.site));
    desk.stop().await;
    eventually(async || !has_a_running_process(&desk.site)).await;
}

#[tokio::test]
async fn a_program_that_dies_is_started_again_and_its_call_is_not_repeated() {
    let mut desk = serve(site_with(SERVER, "./server", COMMAND, "")).await;
    desk.until_listed("count").await;
    count(&desk, "").await;
    assert_eq!(
        told(&desk.call_in("", "crash", json!({})).await),
        "unknown operation_outcome_unknown error"
    );
    // No call is needed for that.
    eventually(async || processes(&desk.site).len() == 4).await;
    assert_eq!(count(&desk, "").await, "1");

    desk.set_policy(REDACT, "").await;
    eventually(async || !has_a_running_process(&desk.site)).await;
    desk.stop().await;
}

#[tokio::test]
async fn an_approval_does_not_cover_other_arguments_of_the_command() {
    let approvals = finance_approves("count");
    let mut desk = serve(site_with(SERVER, "./server", COMMAND, &approvals)).await;
    desk.until_listed("count").await;
    let pending = desk.call("count", "{}", "").await;
    desk.decide(&desk.approver("lead", "finance"), approval(&pending), "approve").await;
    desk.set_policy(REDACT, &agent_with(&COMMAND.replace("private-folder", "/"), "", &approvals))
        .await;
    assert_says(told(&desk.finish(&pending).await), "approval_binding_stale");
    desk.stop().await;
}

#[tokio::test]
async fn a_program_that_fails_to_start_is_explained_without_its_secrets() {
    let script = "#!/bin/sh\necho \"no such folder, token $TOKEN, at $DATABASE\" >&2\n";
    let site = site_with(
        script,
        "./server",
        &format!("{COMMAND}, secrets: {{TOKEN: desk-token}}, env: {{DATABASE: 'pg://a:b@c'}}"),
        "",
    );
    site.run("secrets set desk-token token-of-the-desk").unwrap();
    let desk = serve(site).await;
    eventually(async || {
        desk.site.run("doctor").unwrap().contains("desk of agent a: its program does not start")
    })
    .await;
    assert_says(
        desk.site.read("serve.log").unwrap(),
        "no such folder, token [CREDENTIAL], at [CREDENTIAL]",
    );
}

#[test]
fn an_agents_file_cannot_run_what_the_installation_does_not_list() {
    let not_listed = "mcp.allowed_commands";
    for (allowed, source, complaint) in [
        ("", "command: [../../server]", not_listed),
        ("server", "command: [../../server]", not_listed),
        ("./server", "command: [./server]", not_listed),
        ("./server", "command: [server]", not_listed),
        ("'npx -y good'", "command: [npx, -y, evil]", not_listed),
        ("'npx -y good'", "command: [npx, '-y good']", not_listed),
        ("server", "command: [server], env: {PATH: .}", "run other code"),
        ("server", "command: [server], env: {LD_PRELOAD: ./x.so}", "run other code"),
        ("server", "command: [server], secrets: {node_options: x}", "run other code"),
        ("server", "command: [server], env: {NODE_EXTRA_CA_CERTS: ./ca.pem}", "run other code"),
        ("server", "command: [server], env: {'A=B': c}", "a variable's name"),
        ("server", "command: [server], url: 'https://desk.invalid'", "takes the place of url"),
    ] {
        assert_says(failure(&site_with("", allowed, source, ""), "validate"), complaint);
    }
    let valid = site_with("", "'npx -y good', python3", "command: [npx, -y, good, ./more]", "");
    let output = valid.try_run("validate").unwrap();
    assert!(output.success, "{output:?}");
    assert_says(
        output.stdout + &output.stderr,
        "mcp.allowed_commands.1: this program runs whatever its arguments name",
    );
}
