use std::fs;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use talon_config::Sources;
use talon_domain::call::{Channel, Ending, Method, Proxying};
use talon_domain::event::Event;

use super::inspection::{CallToDecide, CallerProof};
use super::settlement::Unsettled;
use crate::{AdminKey, DataDir, HttpRequest, Mode, Party, SecretToStore, Startup, Talon};

const CONFIG: &str = "data_dir: data
agents_dir: agents
gateway: {providers: {openai: {enabled: true}}}";
const KEY: &str = "key-of-a";

async fn open(dir: &Path) -> Arc<Talon> {
    fs::create_dir_all(dir.join("agents/a")).unwrap();
    let agent = "agent: {name: a, key: {secret_name: a-key}}";
    fs::write(dir.join("agents/a/agent.talon.yaml"), agent).unwrap();
    fs::write(dir.join("talon.config.yaml"), CONFIG).unwrap();
    let sources = Sources::discover(Some(&dir.join("talon.config.yaml")), None, []);
    let installation = sources.installation().unwrap();
    let lock = DataDir::new(&installation.data_dir).try_lock(true).unwrap().unwrap();
    let admin_key = AdminKey::for_one_command();
    let key = admin_key.expose().to_owned();
    let startup =
        Startup { sources, installation, admin_key, mode: Mode::Write, lock, projections: &[] };
    let talon = Talon::start(startup).await.unwrap();
    let permit = talon.access().identify(&key).await.unwrap().unwrap().permit().unwrap();
    let secret = SecretToStore { value: KEY.into(), tenants: Vec::new(), agents: Vec::new() };
    talon.secrets().set(&permit, "a-key".parse().unwrap(), secret).await.unwrap();
    talon
}

#[tokio::test]
async fn a_call_whose_task_panics_is_settled() {
    let dir = tempfile::tempdir().unwrap();
    let talon = open(dir.path()).await;
    let calls = talon.calls();
    let body = Bytes::from(r#"{"model":"gpt-4o-mini","messages":[]}"#);
    let to_decide = CallToDecide {
        share: talon.admission().share_of(Party::Operator),
        channel: Channel::Proxied(Proxying {
            provider: "openai".parse().unwrap(),
            later: None,
            fallback_of: None,
            at_root: None,
        }),
        host: None,
        proof: Some(CallerProof::Key(talon.access().fingerprint(KEY))),
        request: Arc::new(HttpRequest {
            method: Method::Post,
            path: "/v1/chat/completions".into(),
            query: String::new(),
            headers: Vec::new(),
            body_bytes: body.len() as u64,
            body,
        }),
        socket: None,
        earlier_trace: None,
    };
    let decided = calls.decider.decide(&to_decide, &mut None).await.ok().unwrap();
    let call = decided.decision.entry().seq;
    let reservation = Unsettled::new(&calls.settlements, call);
    let task = tokio::spawn(async move {
        let _reservation = reservation;
        panic!("a bug in reading the reply");
    });
    assert!(task.await.unwrap_err().is_panic());

    calls.settlements.finish().await;
    let next = calls.ledger.view().await.unwrap().entry(call + 1).unwrap();
    let Event::CallSettled(settled) = next.event else { panic!("{next:?}") };
    assert_eq!((settled.reservation.call, settled.reply.ending), (call, Ending::Interrupted));
}
