//! Tests a log with witnesses, and `talon witness` as one of them.

use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};
use talon_domain::ids::LogId;
use talon_log::{CheckpointSigner, CosignRefusal, Head, SuccessorRefusal, Witness};
use talon_standins::{Destination, Server, http};

use super::*;

/// An auditor's machine, with a witness running on it.
pub(crate) struct Auditor {
    server: Option<Server>,
    site: Site,
    name: &'static str,
    pub(super) url: String,
    key: String,
}

impl Auditor {
    pub(crate) fn start(name: &'static str) -> Self {
        let site = empty_site();
        let server = site.serve_witness(name, 0).unwrap();
        let key = site.run("witness key --dir witness").unwrap().trim().into();
        Self { url: server.rest.clone(), server: Some(server), site, name, key }
    }

    fn restart(&mut self) {
        self.server = None;
        let port = self.url.rsplit(':').next().unwrap().parse().unwrap();
        self.server = Some(self.site.serve_witness(self.name, port).unwrap());
    }

    /// Has the witness trust the log's present key. `more` is further flags.
    pub(crate) fn trust(&self, log: &Site, more: &str) {
        self.site.write("log.pub", log.run("log verifier-key").unwrap()).unwrap();
        self.site.run(&format!("witness add-log --dir witness log.pub {more}")).unwrap();
    }

    /// Its item in `log.witnesses`.
    pub(crate) fn item(&self) -> String {
        format!("{{url: '{}', key: '{}'}}", self.url, self.key)
    }
}

pub(crate) fn use_witnesses(site: &Site, items: &[String]) {
    configure_log(site, &format!("witnesses: [{}], witness_interval: 1s", items.join(", ")));
}

/// Waits until every witness vouches for all that the log has now.
pub(crate) async fn until_cosigned(rig: &Rig) {
    let records = rig.admin("GET /v1/log/records?limit=1").await[0]["seq"].as_u64();
    eventually(async || {
        let witnesses = rig.admin("GET /v1/log/status").await["witnesses"].take();
        witnesses.as_array().unwrap().iter().all(|witness| witness["records"].as_u64() >= records)
    })
    .await;
}

async fn until_status_says(rig: &Rig, list: &str, part: &str) {
    eventually(async || rig.admin("GET /v1/log/status").await[list].to_string().contains(part))
        .await;
}

async fn witnessed_by(auditors: &[&Auditor]) -> Rig {
    let site = site("{}", "");
    site.run("agents bind a first").unwrap();
    for auditor in auditors {
        auditor.trust(&site, "");
    }
    use_witnesses(&site, &auditors.iter().map(|auditor| auditor.item()).collect::<Vec<_>>());
    let rig = Rig::on(site).await;
    rig.send(&in_session("s", "hello")).await;
    until_cosigned(&rig).await;
    rig
}

fn origin_of(site: &Site) -> String {
    site.run("log checkpoint").unwrap().lines().next().unwrap().into()
}

/// Makes a site with a witnessed export and the log's key, and nothing else.
fn stranger_with_an_export_of(site: &Site) -> Site {
    let stranger = empty_site();
    stranger.write("key", site.run("log verifier-key").unwrap()).unwrap();
    stranger
        .write(
            "export",
            site.run("audit export --format signed-json --session s --witnessed").unwrap(),
        )
        .unwrap();
    stranger
}

fn stranger_with_an_export_of_all(site: &Site) -> Site {
    let stranger = stranger_with_an_export_of(site);
    let export = site.run("audit export --format signed-json --witnessed").unwrap();
    stranger.write("export", export).unwrap();
    stranger
}

fn verify_with(witness_key: &str) -> String {
    format!("audit verify --file export --verifier-key key --witness {witness_key}")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stranger_learns_how_far_each_witness_vouches() {
    let [mut first, second] = ["one.example", "two.example"].map(Auditor::start);
    let rig = witnessed_by(&[&first, &second]).await;
    let site = &rig.site;
    let note = save(site, "note", "log checkpoint --witnessed");
    assert_eq!(note.lines().filter(|line| line.starts_with("— ")).count(), 3);
    site.run("log verify --since note").unwrap();
    let size: u64 = note.lines().nth(1).unwrap().parse().unwrap();
    let path = format!("{}/{}/checkpoint", first.url, hex::encode(Sha256::digest(origin_of(site))));
    assert_says(
        http().get(path).send().await.unwrap().text().await.unwrap(),
        &format!("\n{size}\n"),
    );

    first.server = None;
    assert_eq!(rig.send(&in_session("s", "hello")).await, ALLOWED);
    until_status_says(
        &rig,
        "warnings",
        "witness one.example is not cosigning: it cannot be reached",
    )
    .await;
    eventually(async || {
        rig.admin("GET /v1/log/status").await["witnesses"][1]["records"] == size + 1
    })
    .await;
    assert_says(site.try_run("doctor").unwrap().stdout, "one.example is not cosigning");
    assert_says(
        metrics_of(&rig).await,
        &format!("talon_witness_cosigned_records{{witness=\"one.example\"}} {size}"),
    );

    let stranger = stranger_with_an_export_of(site);
    let both = format!("{} --witness {}", verify_with(&first.key), second.key);
    let vouched = stranger.json(&both).unwrap()["proven"]["witnessed"].take();
    assert_eq!(
        [&vouched[0]["through"], &vouched[0]["records"], &vouched[1]["records"]],
        [size, 1, 2]
    );
    assert_says(
        stranger.run(&both).unwrap(),
        &format!("one.example saw this history up to record {size} at 20"),
    );
    assert_says(
        failure(&stranger, &verify_with(&Auditor::start("one.example").key)),
        "has no cosignature that holds",
    );
    assert_says(failure(&stranger, &verify_with("key")), "this is a log's verifier key");
    stranger.write("export", site.run("audit export --format signed-json").unwrap()).unwrap();
    assert_says(failure(&stranger, &both), "made with --witnessed");

    // The witness remembers its key and the log over a restart.
    first.restart();
    until_cosigned(&rig).await;
    assert_eq!(rig.admin("GET /v1/log/status").await["warnings"], json!([]));
    assert_eq!(integrity_events(site), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_witness_that_hangs_or_lies_delays_no_call_and_is_not_believed() {
    let auditor = Auditor::start("one.example");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let site = site("{}", "");
    let item = |url: &str| format!("{{url: '{url}', key: '{}'}}", auditor.key);
    use_witnesses(&site, &[item(&format!("http://{}", silent.local_addr().unwrap()))]);
    let mut rig = Rig::on(site).await;
    let _held = silent.accept().unwrap();
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);

    let liar = Destination::start().await.unwrap();
    liar.script().push_back(talon_standins::Act::Reply(200, "— one.example AAAA\n".into()));
    use_witnesses(&rig.site, &[item(&liar.url)]);
    rig.restart().await;
    until_status_says(&rig, "warnings", "has no cosignature under its key").await;
    assert_says(
        failure(&rig.site, "log checkpoint --witnessed"),
        "no witness has cosigned this history",
    );
    assert_says(
        failure(&rig.site, "audit export --witnessed"),
        "only signed-json and signed-ndjson",
    );
}

/// Rolls the log back and then rewrites it, each with the real keys. It returns the honest log's cosignatures.
async fn tamper_and_expect_alarms(rig: &mut Rig) -> Value {
    rig.stop().await;
    rig.site.copy_dir("data", "earlier").unwrap();
    rig.resume();
    for _ in 0..3 {
        rig.send(&in_session("s", "hello")).await;
    }
    until_cosigned(rig).await;
    let honest: Value = serde_json::from_str(
        &rig.site.run("audit export --format signed-json --witnessed").unwrap(),
    )
    .unwrap();

    for forged_records in [0, 3, 5] {
        rig.stop().await;
        rig.site.copy_dir("earlier", "data").unwrap();
        for number in 0..forged_records {
            rig.site.run(&format!("agents bind a forged-{number}")).unwrap();
        }
        rig.site.run("log verify").unwrap();
        rig.resume();
        until_status_says(rig, "alarms", "refuses this history").await;
    }
    honest["witnessed"].clone()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rollback_or_a_rewrite_is_an_alarm_that_lasts() {
    crate::rig::stay_embedded();
    let mut auditor = Auditor::start("one.example");
    let mut rig = witnessed_by(&[&auditor]).await;
    let receiver = Destination::start().await.unwrap();
    rig.site.run("secrets set hook value").unwrap();
    let webhook = format!("webhooks: [{{url: '{}', secret_name: hook}}]\ngateway:\n", receiver.url);
    rig.site.edit_config("gateway:\n", &webhook).unwrap();
    rig.reload().await;
    let cosignatures = tamper_and_expect_alarms(&mut rig).await;
    assert_says(failure(&auditor.site, "witness status --dir witness"), "does not continue");
    eventually(async || receiver.count() > 0).await;
    let told: Value = serde_json::from_slice(&receiver.received()[0].body).unwrap();
    assert_eq!([&told["type"], &told["data"]["alarm"]], ["log.alarm", "witness_refused"]);

    auditor.server = None;
    rig.restart().await;
    until_status_says(&rig, "witnesses", "cannot be reached").await;
    assert_says(failure(&rig.site, "doctor"), "one.example refuses this history");
    assert_says(metrics_of(&rig).await, "talon_witness_refusing{witness=\"one.example\"} 1");
    assert_eq!(integrity_events(&rig.site), ["witness_refused"]);

    // The honest history's cosignature is of no use to the forged one.
    let stranger = stranger_with_an_export_of(&rig.site);
    let mut forged: Value = serde_json::from_str(&stranger.read("export").unwrap()).unwrap();
    forged["witnessed"] = cosignatures;
    stranger.write("export", forged.to_string()).unwrap();
    assert_says(
        failure(&stranger, &verify_with(&auditor.key)),
        "does not continue the one that one.example cosigned",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn cosigning_outlasts_rotations_and_a_note_keeps_to_sixteen_signatures() {
    let [first, second] = ["one.example", "two.example"].map(Auditor::start);
    let rig = witnessed_by(&[&first, &second]).await;
    let original_key = save(&rig.site, "original", "log verifier-key");
    for _ in 0..16 {
        let rotate = rig
            .rest("POST /v1/keys/rotate", &rig.admin_key())
            .json(&json!({ "keys": ["checkpoint"] }));
        assert_eq!(answer(rotate).await.0, 200);
    }
    until_cosigned(&rig).await;
    let note = rig.site.run("log checkpoint --witnessed").unwrap();
    assert_eq!(note.lines().filter(|line| line.starts_with("— ")).count(), 16);
    let note = signed_note::Note::from_bytes(note.as_bytes()).unwrap();
    for key in [&original_key, &rig.site.run("log verifier-key").unwrap()] {
        let verifier = signed_note::StandardVerifier::new(key.trim()).unwrap();
        note.verify(&signed_note::VerifierList::new(vec![Box::new(verifier)])).unwrap();
    }

    first.site.run(&format!("witness remove-key --dir witness {original_key}")).unwrap();
    until_status_says(&rig, "warnings", "403 Forbidden; give its operator the present key").await;
    first.trust(&rig.site, "");
    rig.send(&ask("hello")).await;
    until_cosigned(&rig).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_successor_is_cosigned_once_the_witness_knows_it_and_a_loss_shows() {
    crate::rig::stay_embedded();
    let auditor = Auditor::start("one.example");
    let mut rig = witnessed_by(&[&auditor]).await;
    rig.site.run("backup --output backup").unwrap();
    let mut restore = async || {
        let predecessor = origin_of(&rig.site);
        rig.stop().await;
        rig.site.run("restore --replace backup").unwrap();
        rig.resume();
        until_status_says(&rig, "warnings", "404 Not Found").await;
        assert_says(failure(&rig.site, "log checkpoint --witnessed"), "no witness has cosigned");
        auditor.trust(&rig.site, &format!("--continues {predecessor}"));
        eventually(async || rig.admin("GET /v1/log/status").await["warnings"] == json!([])).await;
        rig.site.try_run("log status").unwrap().success
    };
    assert!(restore().await, "the backup has all that was cosigned");
    assert!(!restore().await, "it lacks the first successor's record");

    // The auditor accepts that loss.
    auditor.trust(&rig.site, "");
    until_cosigned(&rig).await;
    rig.site.run("log status").unwrap();
    let stranger = stranger_with_an_export_of_all(&rig.site);
    assert_says(
        stranger.run(&verify_with(&auditor.key)).unwrap(),
        "It records 1 refusal by a witness",
    );
}

#[test]
fn a_log_is_continued_only_once_and_is_then_no_longer_cosigned() {
    let dir = tempfile::tempdir().unwrap();
    let witness = Witness::open_or_create(dir.path(), "one.example", [1; 32]).unwrap();
    let [old, new, rival] = [1, 2, 3].map(|id| CheckpointSigner::new(LogId([id; 16]), &[[9; 32]]));
    let cosign = |signer: &CheckpointSigner| {
        let note = Head::empty(LogId([0; 16])).checkpoint(signer);
        witness.cosign(&format!("old 0\n\n{note}"), talon_runtime::now()).unwrap().map(drop)
    };
    let succeed = |signer: &CheckpointSigner| {
        witness.add_successor(&signer.verifier_key(), &old.verifier_key().name).unwrap()
    };
    witness.add_key(&old.verifier_key()).unwrap();
    assert_eq!(cosign(&old), Ok(()));
    assert_eq!(succeed(&new), Ok(()));
    assert_eq!([cosign(&old), cosign(&new)], [Err(CosignRefusal::UnknownLog), Ok(())]);
    assert_eq!(succeed(&rival), Err(SuccessorRefusal::AlreadyContinued(new.verifier_key().name)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cosignature_counts_only_for_the_log_that_it_names() {
    crate::rig::stay_embedded();
    let auditor = Auditor::start("one.example");
    let mut rig = witnessed_by(&[&auditor]).await;
    rig.stop().await;
    let site = &rig.site;
    let stranger = stranger_with_an_export_of(site);
    let witnessed = stranger.read("export").unwrap();
    site.run("backup --output backup").unwrap();
    site.run("restore --replace backup").unwrap();

    // A successor has the same history under another name, and one more record.
    let mut export: Value =
        serde_json::from_str(&site.run("audit export --format signed-json").unwrap()).unwrap();
    export["witnessed"] = serde_json::from_str::<Value>(&witnessed).unwrap()["witnessed"].take();
    stranger.write("export", export.to_string()).unwrap();
    stranger.write("key", site.run("log verifier-key").unwrap()).unwrap();
    assert_says(failure(&stranger, &verify_with(&auditor.key)), "of another log");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_witness_answers_bad_requests_as_the_protocol_says() {
    let auditor = Auditor::start("one.example");
    let site = site("{}", "");
    site.run("agents bind a first").unwrap();
    let note = site.run("log checkpoint").unwrap();
    let size = note.lines().nth(1).unwrap();
    let post = async |body: String| {
        let response =
            http().post(format!("{}/add-checkpoint", auditor.url)).body(body).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };
    assert_eq!(post(format!("old 0\n\n{note}")).await.0, 404);
    auditor.trust(&site, "");
    let hash = format!("{}=\n", "A".repeat(43));
    for (body, status) in [
        (String::new(), 400),
        (format!("old 00\n\n{note}"), 400),
        (format!("old 99\n\n{note}"), 400),
        (format!("old 0\r\n\r\n{note}"), 400),
        (format!("old 1\n{}\n{note}", hash.repeat(64)), 400),
        (format!("old 0\n\n{}", note.replacen(&format!("\n{size}\n"), "\n98\n", 1)), 403),
        (format!("old 0\n{hash}\n{note}"), 422),
        (format!("old 0\n\n{note}"), 200),
        (format!("old {size}\n\n{note}"), 200),
        ("x".repeat(129 * 1024), 413),
    ] {
        assert_eq!(post(body.clone()).await.0, status, "{body:.200}");
    }
    assert_eq!(post(format!("old 0\n\n{note}")).await, (409, format!("{size}\n")));
    assert_says(
        failure(&auditor.site, "witness serve --dir witness --name other"),
        "a name cannot change",
    );
    assert_says(
        failure(&auditor.site, "witness status --dir mistyped"),
        "there is no witness in mistyped",
    );
}

/// Prepares a program of the lane's Python 3.12, in which `aics-witness` is installed.
fn lane_program(name: &str, site: &Site) -> Command {
    let dir = std::env::var("LANE_WITNESS").expect("LANE_WITNESS names the lane's environment");
    let mut command = Command::new(format!("{dir}/bin/{name}"));
    command.current_dir(site.path(""));
    command
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = Output::of(command).unwrap();
    assert!(output.success, "{output:?}");
    output.stdout
}

/// Ends a process when it is dropped.
struct Running(std::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs aics-witness; .ci/run installs it"]
async fn witness_lane_another_witness_cosigns_our_log_and_refuses_a_rewrite() {
    let site = embedded_site("{}", "");
    site.run("agents bind a first").unwrap();
    let log_key = site.run("log verifier-key").unwrap();
    let theirs = empty_site();
    let aics = |words: &str| {
        output_of(lane_program("aics-witness", &theirs).args(words.split_whitespace()))
    };
    let made = aics("init --name theirs.example");
    let key = made.split_whitespace().find(|word| word.starts_with("theirs.example+")).unwrap();
    aics(&format!("add-log --origin {} --vkey {log_key}", origin_of(&site)));
    let address =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut serve = lane_program("aics-witness", &theirs);
    let _witness =
        Running(serve.args(["serve", "--listen", &address]).stderr(Stdio::null()).spawn().unwrap());

    use_witnesses(&site, &[format!("{{url: 'http://{address}', key: '{key}'}}")]);
    let mut rig = Rig::on(site).await;
    rig.send(&in_session("s", "hello")).await;
    until_cosigned(&rig).await;
    rig.site.run("keys rotate").unwrap();
    until_cosigned(&rig).await;
    assert_says(
        stranger_with_an_export_of(&rig.site).run(&verify_with(key)).unwrap(),
        "The witness theirs.example saw",
    );
    tamper_and_expect_alarms(&mut rig).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs aics-witness; .ci/run installs it"]
async fn witness_lane_another_log_is_cosigned_by_our_witness() {
    let auditor = Auditor::start("ours.example");
    let mut python = lane_program("python", &auditor.site);
    python.args(["-B", "-m", "unittest", "test_witness"]);
    python.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../../replay-tests/python"));
    python.envs([
        ("TALON", env!("CARGO_BIN_EXE_talon")),
        ("WITNESS_URL", &auditor.url),
        ("WITNESS_KEY", &auditor.key),
    ]);
    let output = Output::of(&mut python).unwrap();
    assert!(output.success && output.stderr.contains("Ran 1 test"), "{output:?}");
}
