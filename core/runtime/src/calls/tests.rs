use std::fs;
use std::path::Path;

use talon_config::Sources;
use talon_domain::{Channel, Ending, Event, Proxying};

use super::inspector::{Proof, Question};
use super::reservations::Unsettled;
use super::*;
use crate::keyring::Purpose;
use crate::{AdminKey, DataDir, Mode, Party};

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
    let talon =
        Talon::open(sources, installation, admin_key, (Mode::Write, lock), &[]).await.unwrap();
    talon.set_secret("a-key".parse().unwrap(), KEY.into(), Default::default()).await.unwrap();
    talon
}

#[tokio::test]
async fn a_call_whose_task_panics_is_settled() {
    let dir = tempfile::tempdir().unwrap();
    let talon = open(dir.path()).await;
    let body = Bytes::from(r#"{"model":"gpt-4o-mini","messages":[]}"#);
    let question = Question {
        share: talon.share_of(Party::Operator),
        channel: Channel::Proxied(Proxying { provider: "openai".parse().unwrap(), later: None }),
        host: None,
        proof: Some(Proof::Key(talon.keyring.digest(Purpose::Secret, KEY.as_bytes()))),
        request: Arc::new(HttpRequest {
            method: Method::Post,
            path: "/v1/chat/completions".into(),
            query: String::new(),
            headers: Vec::new(),
            body_bytes: body.len() as u64,
            body,
        }),
        socket: None,
    };
    let decided = talon.decide_call(&question, &mut None).await.ok().unwrap();
    let call = decided.entry.seq;
    let reservation = Unsettled::new(&talon, call);
    let task = tokio::spawn(async move {
        let _reservation = reservation;
        panic!("a bug in reading the reply");
    });
    assert!(task.await.unwrap_err().is_panic());

    talon.calls.unsettled.close();
    talon.calls.unsettled.wait().await;
    let next = talon.engine.read().await.unwrap().entry(call + 1).unwrap();
    let Event::CallSettled(settled) = next.event else { panic!("{next:?}") };
    assert_eq!((settled.reservation.call, settled.reply.ending), (call, Ending::Interrupted));
}
