//! Tests the console in a real browser, and the demo that shows it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::Visitor;
use crate::actions::{Desk, FINANCE, KEY};
use crate::rig::{assert_says, empty_site, run_python};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and Playwright; .ci/run runs it"]
async fn browser_lane_a_reviewer_sees_an_approval_arrive_and_approves_it() {
    let desk = Desk::open(FINANCE).await;
    let approver = desk.approver("lead", "finance");
    run_python(
        "test_console",
        &[("TALON_URL", &desk.server().rest), ("AGENT_KEY", KEY), ("APPROVER_KEY", &approver)],
    )
    .await;
    assert_eq!(desk.payments.count(), 1);
}

/// Runs one class of test_console_days.py, which starts a server of its own.
async fn day_of(class: &str) {
    run_python(&format!("test_console_days.{class}"), &[("TALON", env!("CARGO_BIN_EXE_talon"))])
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium, Playwright and axe; .ci/run runs it"]
async fn browser_lane_a_new_installation_is_led_to_its_first_call_and_its_totals_add_up() {
    day_of("NewInstallation").await;
}

#[tokio::test]
#[ignore = "needs Chromium, Playwright and axe; .ci/run runs it"]
async fn browser_lane_an_operator_is_shown_what_stops_an_agent() {
    day_of("Operator").await;
}

#[tokio::test]
#[ignore = "needs Chromium, Playwright and axe; .ci/run runs it"]
async fn browser_lane_a_reviewer_works_through_a_long_inbox() {
    day_of("Reviewer").await;
}

#[tokio::test]
#[ignore = "needs Chromium, Playwright and axe; .ci/run runs it"]
async fn browser_lane_an_auditor_finds_what_happened_to_a_call_and_its_data() {
    day_of("Auditor").await;
}

#[tokio::test]
async fn the_demo_goes_on_serving_with_an_approval_waiting() {
    let site = empty_site();
    let mut demo = site
        .command("demo --serve")
        .env("TMPDIR", site.path(""))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut told = |name| lines.find_map(|line| line.strip_prefix(name).map(String::from)).unwrap();
    let console = told("Console: ");
    let key = told("Approver: ");
    // This is the last line, so the demo has finished starting once it is read.
    told("Read-only: ");
    let mut visitor = Visitor { origin: console.replace("/console", ""), cookie: String::new() };
    visitor.sign_in(&key).await;
    let fleet = visitor.page("").await;
    kill_process(Pid::from_child(&demo), Signal::TERM).unwrap();
    assert!(demo.wait().unwrap().success());
    for part in ["1 approval waiting", "1 operation with an unknown outcome", "support@example.com"]
    {
        assert_says(&fleet, part);
    }
    assert!(site.files("").unwrap().is_empty());
}
