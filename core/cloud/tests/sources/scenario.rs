//! Sets up a mock and an environment, and runs the authenticator in a child process.

use std::collections::BTreeMap;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::SECRET;
use crate::child::{Authenticated, JOB_VARIABLE, Job, OUTCOMES_FILE, Outcome};
use crate::mock::{Behaviour, Mock, Received};

pub(crate) struct Scenario {
    pub(crate) mock: Mock,
    variables: BTreeMap<&'static str, String>,
    home: TempDir,
}

impl Scenario {
    /// Every endpoint leads to the mock and works, and the mock is the proxy as well. So a source
    /// that fell back to a metadata address, or sent one to a proxy, would show in [`Self::asked`].
    pub(crate) async fn new() -> Self {
        let mock = Mock::start().await;
        let home = TempDir::new().unwrap();
        let url = &mock.http_url;
        let variables = BTreeMap::from([
            ("HOME", home.path().display().to_string()),
            ("HTTP_PROXY", url.clone()),
            ("HTTPS_PROXY", url.clone()),
            ("AWS_ENDPOINT_URL_STS", format!("{url}/sts")),
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", url.clone()),
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{url}/container")),
            ("GCE_METADATA_HOST", url.replace("http://", "")),
            ("AZURE_AUTHORITY_HOST", mock.https_url.clone()),
            ("AZURE_POD_IDENTITY_AUTHORITY_HOST", url.clone()),
        ]);
        let mut scenario = Self { mock, variables, home };
        // Google's library needs a root certificate to make a client, and a machine may have none.
        let roots = scenario.write("roots.pem", &scenario.mock.certificate_pem);
        scenario.set("SSL_CERT_FILE", &roots);
        scenario
    }

    pub(crate) fn set(&mut self, name: &'static str, value: &str) {
        self.variables.insert(name, value.into());
    }

    pub(crate) fn unset(&mut self, name: &'static str) {
        self.variables.remove(name);
    }

    /// Returns the file's path.
    pub(crate) fn write(&self, name: &str, text: &str) -> String {
        let path = self.home.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    pub(crate) fn behave(&self, behaviour: Behaviour) {
        self.mock.state.lock().behaviour = behaviour;
    }

    pub(crate) fn received(&self) -> Vec<Received> {
        self.mock.state.lock().received.clone()
    }

    /// A summary of each request that the mock has received.
    pub(crate) fn asked(&self) -> Vec<String> {
        self.received().iter().map(Received::summary).collect()
    }

    /// Gives one authenticator each vault entry in turn.
    pub(crate) async fn run(&self, source: &Value, entries: &[Option<&str>]) -> Vec<Outcome> {
        let job = Job {
            source: serde_json::from_value(source.clone()).unwrap(),
            vault_entries: entries.iter().map(|entry| entry.map(String::from)).collect(),
            certificate_pem: self.mock.certificate_pem.clone(),
        };
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "--exact", "child::run_job"])
            .current_dir(self.home.path())
            .env_clear()
            .envs(&self.variables)
            .env(JOB_VARIABLE, serde_json::to_string(&job).unwrap())
            .output()
            .await
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        let outcomes = std::fs::read(self.home.path().join(OUTCOMES_FILE)).unwrap();
        serde_json::from_slice(&outcomes).unwrap()
    }

    /// Checks that a later call uses the cached credentials, also if its entry is untidy.
    pub(crate) async fn succeeds(&self, source: &Value, entry: Option<&str>) -> Authenticated {
        let untidy = entry.map(|entry| format!("\u{feff}\r\n\r\n{entry}\r\n \r\n"));
        let outcomes = self.run(source, &[untidy.as_deref(), entry]).await;
        let first = outcomes[0].clone().unwrap();
        assert_eq!(first.secrets, outcomes[1].clone().unwrap().secrets);
        first
    }

    /// Checks that the error says what is expected, holds no secret, and is given to a later call.
    pub(crate) async fn fails(&self, source: &Value, entry: Option<&str>, expected: &str) {
        let outcomes = self.run(source, &[entry, entry]).await;
        let message = outcomes[0].clone().unwrap_err();
        println!("{message}");
        assert!(message.contains(expected), "`{expected}` is not in: {message}");
        assert!(!message.contains(SECRET), "{message}");
        assert_eq!(outcomes[0], outcomes[1]);
    }
}

pub(crate) fn assert_bearer(call: &Authenticated, token: &str) {
    assert_eq!(call.headers["authorization"], format!("Bearer {token}"));
    assert_eq!(call.secrets, [token]);
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}
