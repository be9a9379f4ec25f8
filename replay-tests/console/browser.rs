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
