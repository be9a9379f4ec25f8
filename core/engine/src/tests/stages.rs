//! What callers may see while a batch is on its way to the disk and to the views.

use talon_domain::command::Command;
use talon_domain::event::Delivered;
use talon_domain::ids::{Label, Seq};
use talon_domain::state::Rows;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::oneshot::{self, Receiver};

use super::queue_rig::QueueRig;
use super::total_in;
use crate::jobs::Job;
use crate::{Reader, State};

fn label(name: &str) -> Label {
    name.parse().unwrap()
}

/// Changes one row of the state, and waits for no answer.
fn mark_delivered(rig: &QueueRig, webhook: &str, through: Seq) {
    let command = Command::MarkDelivered { webhook: label(webhook), through };
    rig.hand_in(Job::Decide { command, caller: oneshot::channel().0, place: None });
}

fn peek_at_mark(rig: &QueueRig, webhook: &str) -> Receiver<Option<Seq>> {
    let key = Delivered::key(&label(webhook));
    let (caller, answer) = oneshot::channel();
    rig.hand_in(Job::Peek(Box::new(move |rows| {
        let mark = rows.get(&key).map(|Delivered(mark)| mark);
        Box::new(move || caller.send(mark).unwrap())
    })));
    answer
}

fn read(rig: &QueueRig) -> Receiver<Reader> {
    let (caller, reader) = oneshot::channel();
    rig.queue.enqueue(Job::Read(caller));
    reader
}

#[test]
fn commands_that_come_during_a_commit_share_the_next_one() {
    let mut rig = QueueRig::with_workers(2);
    rig.submit();
    let first = rig.queue.decide_and_seal().unwrap();
    rig.submit();
    rig.submit();
    assert_eq!(rig.answered(), 0);
    rig.queue.commit(first);
    assert_eq!(rig.answered(), 1);
    assert_eq!(rig.finish(), [1, 2]);
}

#[test]
fn a_peek_waits_exactly_if_it_saw_a_change_that_is_not_durable() {
    let rig = QueueRig::with_workers(2);
    mark_delivered(&rig, "durable", 1);
    rig.commit_a_batch();
    mark_delivered(&rig, "syncing", 2);
    // This makes the batch take the state's changes with it.
    let _reader = read(&rig);
    let syncing = rig.queue.decide_and_seal().unwrap();
    mark_delivered(&rig, "queued", 3);

    assert_eq!(peek_at_mark(&rig, "durable").try_recv(), Ok(Some(1)));
    assert_eq!(peek_at_mark(&rig, "absent").try_recv(), Ok(None));
    assert_eq!(peek_at_mark(&rig, "queued").try_recv(), Ok(None));
    let mut of_syncing = peek_at_mark(&rig, "syncing");
    assert_eq!(of_syncing.try_recv(), Err(TryRecvError::Empty));
    rig.queue.commit(syncing);
    rig.commit_a_batch();
    assert_eq!(of_syncing.try_recv(), Ok(Some(2)));
    assert_eq!(peek_at_mark(&rig, "queued").try_recv(), Ok(Some(3)));
}

#[test]
fn a_view_ends_with_its_batch_however_far_the_log_has_gone_on() {
    let rig = QueueRig::with_workers(2);
    mark_delivered(&rig, "hook", 1);
    let mut reader = read(&rig);
    rig.commit_a_batch();
    mark_delivered(&rig, "hook", 2);
    rig.commit_a_batch();
    // The projector comes to the read only now.
    rig.finish();

    let reader = reader.try_recv().unwrap();
    assert_eq!(reader.last_seq().unwrap(), 1);
    assert_eq!(reader.log().head().unwrap().seq(), 1);
    assert_eq!(reader.records().count(), 1);
    assert_eq!(reader.entries(2).count(), 0);
    assert!(reader.entry(2).is_err());
    assert_eq!(total_in(&reader), 1);
    let mark = reader.fold::<State>().get(&Delivered::key(&label("hook"))).unwrap();
    assert_eq!(mark.map(|Delivered(mark)| mark), Some(1));
}

#[test]
fn whoever_waits_behind_a_commit_that_fails_is_never_answered() {
    let mut rig = QueueRig::with_workers(2);
    mark_delivered(&rig, "hook", 1);
    // The read gives the batch work for the projector, so it fails once the projector has gone.
    let _reader = read(&rig);
    let failing = rig.queue.decide_and_seal().unwrap();
    let mut peek = peek_at_mark(&rig, "hook");
    rig.submit();
    rig.projector = None;
    rig.queue.commit(failing);
    assert!(rig.queue.fault().is_some());
    rig.submit();
    rig.queue.serve();
    assert_eq!(peek.try_recv(), Err(TryRecvError::Closed));
    for answer in &mut rig.answers {
        assert!(matches!(answer.try_recv(), Err(TryRecvError::Closed)));
    }
}
