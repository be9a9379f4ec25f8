//! Which steps a caller's own thread takes, and which it leaves to the writer's.

use std::sync::mpsc;

use super::queue_rig::QueueRig;
use crate::jobs::Job;

#[test]
fn a_caller_commits_its_own_job_only_while_the_log_is_quiet() {
    let mut rig = QueueRig::with_workers(2);
    for is_quiet in [false, true, true, false, true] {
        rig.set_quiet(is_quiet);
        rig.submit();
        assert_eq!(rig.queue.waiting() == 0, is_quiet);
        assert_eq!(rig.answered() == rig.answers.len(), is_quiet);
        if !is_quiet {
            rig.commit_a_batch();
        }
    }
    assert_eq!(rig.finish(), [1; 5]);
}

#[test]
fn a_caller_commits_nothing_while_the_batch_before_is_on_its_way() {
    let mut rig = QueueRig::with_workers(2);
    rig.submit();
    let sealed = rig.queue.decide_and_seal().unwrap();
    rig.set_quiet(true);
    rig.submit();
    assert_eq!(rig.answered(), 0);
    rig.queue.commit(sealed);
    assert_eq!(rig.finish(), [1, 1]);
}

/// Runs `meanwhile` while another caller's thread has the writer.
fn with_the_writer_held(rig: &mut QueueRig, meanwhile: impl FnOnce(&mut QueueRig)) {
    let (entered, has_entered) = mpsc::channel();
    let (release, is_released) = mpsc::channel();
    let hold_the_writer = Job::Peek(Box::new(move |_| {
        entered.send(()).unwrap();
        is_released.recv().unwrap();
        Box::new(|| ())
    }));
    let queue = rig.queue.clone();
    let holder = rig.runtime.spawn(async move { drop(queue.run_or_enqueue(hold_the_writer)) });
    has_entered.recv().unwrap();
    meanwhile(rig);
    release.send(()).unwrap();
    rig.runtime.block_on(holder).unwrap();
}

#[test]
fn a_caller_waits_for_no_other_caller_and_overtakes_no_queued_command() {
    let mut rig = QueueRig::with_workers(2);
    rig.set_quiet(true);
    with_the_writer_held(&mut rig, QueueRig::submit);
    assert_eq!(rig.queue.waiting(), 1);
    rig.submit();
    assert_eq!(rig.queue.waiting(), 2);
    assert_eq!(rig.finish(), [2]);
}

#[test]
fn a_full_batch_takes_no_more_jobs() {
    let mut rig = QueueRig::with_workers(2);
    for _ in 0..515 {
        rig.submit();
    }
    assert_eq!(rig.finish(), [512, 3]);
}

#[test]
fn a_runtime_with_one_worker_never_runs_the_writer() {
    let mut rig = QueueRig::with_workers(1);
    rig.set_quiet(true);
    rig.submit();
    assert_eq!(rig.queue.waiting(), 1);
    assert_eq!(rig.finish(), [1]);
}
