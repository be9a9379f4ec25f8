//! Tests a run across kills, restores and unknown outcomes.

use super::*;

impl Desk {
    fn kill_and_resume(&mut self) {
        drop(self.take_server());
        self.resume();
    }
}

#[tokio::test]
async fn a_run_that_is_killed_in_every_status_goes_on_and_repeats_no_action() {
    crate::rig::stay_embedded();
    let mut desk = desk(&format!("{PLAN_REVIEW}, {FINANCE}")).await;
    let lead = desk.approver("lead", "leads,finance");
    desk.provider.will(Reply::Hang);
    desk.payments.script().push_back(Act::Hang);
    let id = desk.run_with([Turn::saying(&["Refund it"]), refund()]).await;
    eventually(async || desk.provider.count() == 1).await;
    desk.kill_and_resume();
    for status in ["waiting_for_plan_approval", "waiting_for_action_approval"] {
        let approval = desk.awaited(&id, status).await;
        desk.kill_and_resume();
        assert_eq!(desk.awaited(&id, status).await, approval);
        desk.decide(&lead, &approval, "approve").await;
    }
    desk.payments.has_received(1).await;
    desk.kill_and_resume();

    let held = desk.run_when(&id, |run| run["waiting_on"]["kind"] == "reconciliation").await;
    desk.restart().await;
    assert_eq!((&held["status"], desk.provider.count()), (&json!("executing"), 3));
    desk.reconcile(&lead, held["waiting_on"]["operation_id"].as_str().unwrap(), "succeeded").await;
    assert_eq!(ending(&desk.ended(&id).await), "completed");
    assert_says(desk.told(), "has succeeded");
    assert_eq!((desk.payments.count(), desk.provider.count()), (1, 4));
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn an_attempt_that_had_no_effect_is_the_models_to_repeat_and_no_one_elses() {
    let desk = desk("").await;
    desk.payments.script().push_back(Act::Reply(500, String::new()));
    let id = desk.run_with([refund()]).await;
    desk.run_when(&id, |run| run["waiting_on"]["kind"] == "reconciliation").await;
    desk.reconcile(&desk.approver("lead", "any"), &format!("{id}.1.1"), "failed").await;
    desk.ended(&id).await;
    assert_says(desk.told(), "had no effect");
    assert_eq!(
        (desk.claim(&format!("{id}.1.1")).await, desk.payments.count()),
        ("409 run_ended".into(), 1)
    );
}

#[tokio::test]
async fn a_restored_run_does_not_take_its_steps_again() {
    crate::rig::stay_embedded();
    let mut desk = desk("").await;
    desk.provider.will(Reply::Hang);
    let id = desk.run_with([refund()]).await;
    eventually(async || desk.provider.count() == 1).await;
    desk.site.run("backup --output backup").unwrap();
    desk.kill_and_resume();
    assert_eq!(ending(&desk.ended(&id).await), "completed");
    desk.stop().await;
    desk.site.run("restore backup --replace").unwrap();
    desk.provider.will(refund());
    desk.resume();
    assert_eq!(
        (ending(&desk.ended(&id).await), desk.payments.count()),
        ("failed recovery_hold".into(), 1)
    );
}
