//! The demo's step in which an operator who has both keys rewrites history, and a witness catches that.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use talon_standins::Site;

use super::stage::{Demo, detail, show};

const WAIT_MAX: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

impl Demo {
    /// This has a log of its own, so that the other steps keep an honest one.
    pub(super) async fn rewritten_history(&mut self) -> Result<()> {
        self.step(
            "An operator who has both keys rewrites history, and an auditor's witness refuses it",
        )?;
        let new_site = || Site::empty(&std::env::current_exe()?, &std::env::temp_dir());
        let operator = new_site()?.configured("{}")?;
        operator.agent("payroll", "")?;
        let auditor = new_site()?;
        let witness = auditor.serve_witness("audit.example.com", 0)?;
        let key = auditor.run("witness key --dir witness")?;
        let witnesses =
            format!("log: {{witnesses: [{{url: '{}', key: '{}'}}]}}\n", witness.rest, key.trim());
        operator.edit_config("gateway:\n", &(witnesses + "gateway:\n"))?;
        operator.run("agents bind payroll nightly-job")?;
        auditor
            .run(&format!("witness add-log --dir witness {}", operator.run("log verifier-key")?))?;

        operator.copy_dir("data", "earlier")?;
        operator.run("agents bind payroll private-laptop")?;
        detail(
            "the operator gives a private laptop the payroll agent's rights, and the witness cosigns the log",
        )?;
        serve_until(&operator, "log checkpoint --witnessed", true).await?;
        show(&operator, "log checkpoint --witnessed", true)?;

        operator.copy_dir("earlier", "data")?;
        operator.run("agents bind payroll monthly-job")?;
        detail(
            "the operator puts a harmless record in its place, and signs the result with the real keys",
        )?;
        show(&operator, "log verify", true)?;
        serve_until(&operator, "log status", false).await?;
        show(&operator, "log status", false)?;
        detail("the auditor sees it too, whatever the operator's own Talon shows")?;
        show(&auditor, "witness status --dir witness", false)
    }
}

/// Runs a server until this command succeeds or fails, as asked.
async fn serve_until(site: &Site, words: &str, succeeds: bool) -> Result<()> {
    let server = site.serve()?;
    let began = Instant::now();
    while site.try_run(words)?.success != succeeds {
        ensure!(
            began.elapsed() < WAIT_MAX,
            "the demo expected another result from `talon {words}`"
        );
        tokio::time::sleep(POLL).await;
    }
    server.stop().await
}
