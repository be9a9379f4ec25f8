//! A program that was written against the first release still works, through `Talon`'s own methods.
#![allow(deprecated)]

use std::fs;

use secrecy::ExposeSecret;
use talon_config::Sources;
use talon_domain::{Arguments, Command, OperationStatus, Role, Step};
use talon_runtime::{
    AdminKey, Asked, DataDir, Erasable, Mode, NewOperation, Origin, Principal, Talon,
};

const AGENT: &str = "agent: {name: a, key: {secret_name: a-key}}
actions:
  definitions:
    refund:
      input_schema: {type: object, additionalProperties: false, properties: {eur: {type: integer}}}
      destination: {type: external}
policies:
  approvals: {rules: {all: {actions: [refund], approver_groups: [finance]}}}";

#[tokio::test]
async fn an_operation_goes_from_its_key_to_its_erasure() {
    let dir = tempfile::tempdir().unwrap();
    let config_file = dir.path().join("talon.config.yaml");
    fs::write(&config_file, "data_dir: data").unwrap();
    fs::write(dir.path().join("agent.talon.yaml"), AGENT).unwrap();
    let sources = Sources::discover(Some(&config_file), None, []);
    let installation = sources.installation().unwrap();
    let lock = DataDir::new(&installation.data_dir).try_lock(true).unwrap().unwrap();
    let admin_key = AdminKey::for_one_command();
    let talon =
        Talon::open(sources, installation, admin_key, (Mode::Write, lock), &[]).await.unwrap();
    talon.reload(Asked::Yes).await.unwrap();
    assert_eq!(talon.attention(), Vec::<String>::new());

    talon.set_secret("a-key".parse().unwrap(), "key".into(), Default::default()).await.unwrap();
    let Some(Principal::Agent(acting)) = talon.authenticate("key").await.unwrap() else { panic!() };
    let groups = vec!["finance".parse().unwrap()];
    let role = Role::Approver { tenant: acting.owner.tenant.clone(), groups };
    let (_, key) = talon.issue_credential("lead".parse().unwrap(), role).await.unwrap();
    let Some(Principal::Holder(lead)) = talon.authenticate(key.expose_secret()).await.unwrap()
    else {
        panic!()
    };

    let new = NewOperation {
        id: "op-1".parse().unwrap(),
        action: "refund".parse().unwrap(),
        arguments: Arguments::parse(r#"{"eur":40}"#).unwrap(),
    };
    let (is_new, operation) = talon.establish(&acting, &new, Origin::Caller(&[])).await.unwrap();
    assert_eq!((is_new, operation.status), (true, OperationStatus::AwaitingApproval));
    let reference = talon.operation_ref(&acting.owner, &new.id).unwrap();
    let approved = talon.decide_approval(&lead, reference, true, "checked").await.unwrap();
    let shown = talon.disclose(&approved).await.unwrap();
    assert_eq!(shown.review.unwrap().get(), r#"{"eur":40}"#);
    assert_eq!(Vec::from_iter(shown.reasons.values()), ["checked"]);
    let cancelled = talon.operate(reference, Step::Cancel).await.unwrap();
    assert_eq!(cancelled.status, OperationStatus::Cancelled);

    let found = talon.erasable(Erasable::Operation(reference)).await.unwrap();
    assert_eq!(found, (vec![reference], Vec::new()));
    talon.erase(found).await.unwrap();
    assert!(talon.contents().arguments(&cancelled.intent).unwrap().is_none());

    let disable = Command::Switch { agent: acting.owner.agent.clone(), enabled: false };
    assert_eq!(talon.command_agent(disable).await.unwrap().len(), 1);
    let records = talon.engine().durable_seq();
    assert_eq!(talon.verifier().run(None).unwrap().head.seq(), records);
    talon.close().await.unwrap();
}
