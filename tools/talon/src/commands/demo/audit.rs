//! The demo's steps that look back at the log: a draft policy, and a stranger's verification.

use anyhow::{Result, ensure};
use talon_standins::Site;

use super::stage::{Demo, SESSION, detail, show};

impl Demo {
    pub(super) fn what_if(&mut self) -> Result<()> {
        self.step("A draft policy is tried on the past: block personal data, do not redact it")?;
        let policy = self.site.read("talon.config.yaml")?;
        self.site
            .write("draft.yaml", policy.replace("{pii_action: redact", "{pii_action: block"))?;
        show(&self.site, "replay what-if --config draft.yaml --fail-on-change", false)
    }

    pub(super) fn stranger(&mut self) -> Result<()> {
        self.step("A stranger verifies the session, with a public key and no access to Talon")?;
        let stranger = Site::empty(&std::env::current_exe()?, &std::env::temp_dir())?;
        let export =
            self.site.run(&format!("audit export --format signed-json --session {SESSION}"))?;
        stranger.write("key", self.site.run("log verifier-key")?)?;
        stranger.write("export.json", &export)?;
        let verify = "audit verify --file export.json --verifier-key key";
        show(&stranger, verify, true)?;
        let edited = export.replacen(r#""allowed":false"#, r#""allowed":true"#, 1);
        ensure!(edited != export, "the demo expected a denial in the export");
        stranger.write("export.json", edited)?;
        detail("a denial in the file is edited to read as allowed")?;
        show(&stranger, verify, false)
    }
}
