//! Every route, tried with every kind of key and with another tenant's keys.

mod rows;
mod world;

use std::collections::BTreeSet;

use talon_runtime::CallerKind::{Admin, Agent, Approver, Auditor, Person, TenantReader};

use self::rows::Object::{OpenSession, PendingReference};
use self::rows::{Row, SIGN_IN, all_rows, console_rows, rest_rows};
use self::world::{AGENT, ARGUMENT, Outcome, PROMPT, SESSION_PREFIX, TENANT, World};

#[test]
fn every_documented_route_has_a_row_that_agrees_with_its_security() {
    let document = talon_api::rest::document();
    let mut rows = rest_rows();
    rows.retain(|row| !row.is_narrowed);
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let row = take_row(&mut rows, &format!("{} {path}", method.to_uppercase()));
            let documented: BTreeSet<&str> = (operation["security"].as_array().unwrap().iter())
                .flat_map(|requirement| requirement.as_object().unwrap().keys())
                .map(String::as_str)
                .collect();
            let expected = row.allowed.unwrap_or_default().iter().map(|kind| match kind {
                Admin => "admin_key",
                Auditor | TenantReader => "read_only_key",
                Approver => "approver_credential",
                Agent => "agent_key",
                Person => "login_token",
            });
            assert_eq!(documented, expected.collect(), "{}", row.route);
        }
    }
    assert!(rows.is_empty(), "{} is not in the document", rows[0].route);
}

#[test]
fn every_route_of_the_console_has_a_row_that_agrees_with_its_permit() {
    let mut rows = console_rows();
    rows.retain(|row| !row.is_narrowed);
    for entry in talon_api::console::routes() {
        let row = take_row(&mut rows, &format!("{} {}", entry.method, entry.path));
        // No agent can sign in, whatever a permit's rule allows.
        let declared: Option<Vec<_>> = entry
            .rule
            .map(|rule| rule.allows.iter().copied().filter(|kind| *kind != Agent).collect());
        let expected = if row.route == SIGN_IN { None } else { row.allowed };
        assert_eq!(declared.as_deref(), expected, "{}", row.route);
    }
    assert!(rows.is_empty(), "{} is not in the console's table", rows[0].route);
}

fn take_row(rows: &mut Vec<Row>, route: &str) -> Row {
    let index = rows.iter().position(|row| row.route == route);
    rows.remove(index.unwrap_or_else(|| panic!("{route} has no row in this test")))
}

#[tokio::test]
async fn a_caller_who_may_not_use_a_route_is_refused_and_changes_nothing() {
    let mut world = World::start().await;
    for row in all_rows() {
        let path = world.path_for(&row).await;
        for caller in &world.callers {
            let Some(refusal) = row.refusal_for(caller) else { continue };
            let what = format!("{} with {}", row.route, caller.name);
            let last_seq = world.last_seq().await;
            let provider_calls = world.rig.provider.count();
            let reply = world.send(&row, &path, caller).await;
            assert_eq!(reply.outcome, refusal, "{what}: {}", reply.text);
            assert_eq!(world.changes_after(last_seq).await, [""; 0], "{what}");
            assert_eq!(world.rig.provider.count(), provider_calls, "{what}");
            assert_eq!(world.disclosed_in(&reply, &path), None, "{what}: {}", reply.text);
        }
    }
    assert!(world.payments.received().is_empty());
}

#[tokio::test]
async fn a_caller_who_may_use_a_route_gets_through_and_sees_only_its_own_tenant() {
    let mut world = World::start().await;
    for row in all_rows() {
        for caller in world.callers.clone() {
            if row.refusal_for(&caller).is_some() {
                continue;
            }
            let what = format!("{} with {}", row.route, caller.name);
            let path = world.path_for(&row).await;
            let last_seq = world.last_seq().await;
            let reply = world.send(&row, &path, &caller).await;
            assert_eq!(reply.outcome, Outcome::Status(row.status), "{what}: {}", reply.text);
            if row.is_recorded {
                assert_ne!(world.changes_after(last_seq).await, [""; 0], "{what}");
            }
            if caller.is_foreign || row.allowed.is_none() {
                assert_eq!(world.disclosed_in(&reply, &path), None, "{what}: {}", reply.text);
            } else if row.shows_the_tenant {
                assert!(reply.text.contains(AGENT), "{what}: {}", reply.text);
            }
            if matches!(caller.kind, Some(Auditor | TenantReader)) {
                let shows_content = reply.text.contains(ARGUMENT) || reply.text.contains(PROMPT);
                assert!(!shows_content, "{what}: {}", reply.text);
            }
        }
    }
}

#[tokio::test]
async fn no_filter_leads_another_tenant_to_the_first_tenants_objects() {
    let mut world = World::start().await;
    let session = world.make(OpenSession).await.remove(0);
    let operation = world.make(PendingReference).await.remove(0);
    let filters = [
        format!("tenant_id={TENANT}"),
        format!("agent_id={AGENT}"),
        format!("session_id={session}"),
        format!("operation_id={operation}"),
        format!("sandbox_id={AGENT}"),
        format!("q={session}"),
        format!("q={SESSION_PREFIX}"),
    ];
    // A feed that finds nothing never ends, so it cannot show that it has found nothing.
    let reads = all_rows().filter(|row| row.shows_the_tenant && row.route != "GET /v1/events");
    for row in reads {
        let path = world.path_for(&row).await;
        let separator = if path.contains('?') { '&' } else { '?' };
        for caller in world.callers.iter().filter(|caller| caller.is_foreign) {
            for filter in &filters {
                let path = format!("{path}{separator}{filter}");
                let reply = world.send(&row, &path, caller).await;
                let disclosed = world.disclosed_in(&reply, &path);
                assert_eq!(disclosed, None, "{path} with {}: {}", caller.name, reply.text);
            }
        }
    }
}

#[tokio::test]
async fn a_sign_in_holds_beside_a_cookie_that_is_not_ascii() {
    let world = World::start().await;
    let admin = world.callers.iter().find(|caller| caller.kind == Some(Admin)).unwrap();
    let own = world.cookie_for(admin).await;
    let in_utf8 = "city=Kraków; ".as_bytes();
    let in_latin1 = b"city=Krak\xf3w; ".as_slice();
    for anothers in [in_utf8, in_latin1] {
        let page = world.request("GET", "/console");
        let page = page.header("cookie", [anothers, own.as_bytes()].concat());
        assert_eq!(page.send().await.unwrap().status(), 200);
    }
}
