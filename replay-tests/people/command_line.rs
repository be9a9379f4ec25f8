//! `talon login` on a machine that has nothing else of Talon's.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use super::*;
use crate::actions::FINANCE;

const LOGINS: &str = ".config/talon/logins.json";

/// Runs `talon login`, and does what it asks of its person.
async fn log_in(laptop: &Site, mut browser: Browser, flag: &str) -> String {
    let mut command = laptop.command(&format!("login --url {} {flag}", browser.server));
    let mut login = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut told = BufReader::new(login.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    let page = browser.open(&told.find(|line| line.starts_with("http")).unwrap()).await;
    if flag == "--paste" {
        write!(login.stdin.take().unwrap(), " {}\r\n", page.between("id=\"code\">", "<")).unwrap();
    } else {
        let link = page.between("id=\"finish\" href=\"", "\"");
        assert_says(browser.open(link).await.text, "You have signed in");
    }
    let output = tokio::task::spawn_blocking(|| login.wait_with_output()).await.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_person_logs_in_works_under_their_own_name_and_logs_out() {
    let company = Company::open(FINANCE, "").await;
    let laptop = empty_site();
    assert_says(failure(&laptop, "whoami"), "talon login --url");
    hire(&company.directory, "ana", &["dev"]);
    assert_says(
        log_in(&laptop, Browser::of("ana", &company), "--no-browser").await,
        "ana@example.com",
    );
    assert_eq!(laptop.path(LOGINS).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let key = laptop.json("agents keys add a --mine").unwrap();
    assert_eq!(call_with(&company, key["key"].as_str().unwrap()).await, ALLOWED);
    assert_says(laptop.run("whoami").unwrap(), key["id"].as_str().unwrap());
    assert_says(failure(&laptop, "agents disable a"), "none of your groups has the role");

    hire(&company.directory, "bo", &["platform", "finance"]);
    log_in(&laptop, Browser::of("bo", &company), "--paste").await;
    let approval = company.request("op-1").await;
    assert_says(laptop.run("approvals list").unwrap(), &approval);
    laptop.run(&format!("approvals approve {approval}")).unwrap();
    laptop.run("agents disable a").unwrap();
    assert_says(laptop.run("audit list --limit 1").unwrap(), "agent_disabled by bo@example.com");

    let copy = laptop.read(LOGINS).unwrap();
    laptop.run("logout").unwrap();
    laptop.write(LOGINS, copy).unwrap();
    assert_says(failure(&laptop, "agents enable a"), "sign in with `talon login`");
    assert!(!laptop.path(".talon").exists());
}
