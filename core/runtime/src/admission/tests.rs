use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::descriptors::Descriptors;
use super::lease::Lease;
use super::pool::Resource;
use super::service::{Admission, IDLE_ACCOUNTS_MAX};
use super::share::{INLINE_BODY_BYTES_MAX, Overloaded, Party, Share};
use super::turns::Work;
use crate::support::locked;

fn admission() -> Admission {
    Admission::new(Descriptors::within(1 << 20))
}

fn agent(name: &str) -> Party {
    Party::Agent(name.parse().unwrap())
}

/// Takes what it can, a thousandth of the pool or one unit at a time.
fn take_all(share: &Share, resource: Resource) -> Lease {
    let step = (resource.capacity(Descriptors::within(1 << 20)) / 1000).max(1);
    let mut lease = share.empty_lease(resource);
    while lease.grow_to(lease.amount() + step).is_ok() {}
    lease
}

#[test]
fn a_lone_party_gets_most_of_each_pool_and_gives_it_all_back() {
    let share = admission().share_of(agent("a"));
    for resource in Resource::ALL {
        let capacity = resource.capacity(Descriptors::within(1 << 20));
        let amount = take_all(&share, resource).amount();
        assert!(amount > capacity / 2 && amount < capacity * 7 / 10, "{resource:?}: {amount}");
        assert_eq!(take_all(&share, resource).amount(), amount);
    }
}

#[test]
fn several_greedy_parties_leave_room_for_a_quiet_one() {
    let admission = admission();
    for resource in Resource::ALL {
        let take = |name| take_all(&admission.share_of(agent(name)), resource);
        let _held = ["a", "b", "c"].map(take);
        let small = (resource.capacity(Descriptors::within(1 << 20)) / 64).max(1);
        assert!(admission.share_of(agent("quiet")).take(resource, small).is_ok(), "{resource:?}");
    }
}

#[test]
fn no_number_of_parties_passes_the_capacity_or_takes_the_operators_reserve() {
    let admission = admission();
    for resource in Resource::ALL {
        let capacity = resource.capacity(Descriptors::within(1 << 20));
        let take = |number| take_all(&admission.share_of(agent(&format!("a{number}"))), resource);
        let held: Vec<_> = (0..200).map(take).collect();
        assert_eq!(held[199].amount(), 0);
        let reserve = take_all(&admission.share_of(Party::Operator), resource);
        assert!(reserve.amount() >= capacity / 17, "{resource:?}");
        assert!(held.iter().chain([&reserve]).map(Lease::amount).sum::<usize>() <= capacity);
    }
}

#[test]
fn memory_past_a_share_counts_against_its_own_party_alone() {
    let admission = admission();
    let greedy = admission.share_of(agent("a"));
    let quiet = admission.share_of(agent("quiet"));
    let capacity = Resource::Replies.capacity(Descriptors::within(1 << 20));
    let whole_share = take_all(&greedy, Resource::Replies).amount();
    let mut unread = greedy.empty_lease(Resource::Replies);
    unread.resize(2 * capacity);
    assert_eq!(unread.amount(), 2 * capacity);
    assert!(greedy.take(Resource::Replies, 1).is_err());
    assert!(quiet.take(Resource::Replies, capacity / 4).is_ok());

    unread.resize(1);
    assert!(greedy.take(Resource::Replies, capacity / 4).is_ok());
    unread.resize(2 * capacity);
    drop(unread);
    assert_eq!(take_all(&greedy, Resource::Replies).amount(), whole_share);
}

#[test]
fn connections_of_all_kinds_leave_descriptors_for_the_store() {
    for limit in [128, 256, 1024, 4096, 20_000, 1 << 20] {
        let descriptors = Descriptors::within(limit);
        let pools = [Resource::Connections, Resource::ProviderCalls, Resource::Attempts];
        let pooled: usize = pools.map(|resource| resource.capacity(descriptors)).iter().sum();
        let total = pooled + 2 * descriptors.unknown_connections() + descriptors.idle_connections();
        assert!(total + 64 <= limit, "{total} of {limit}");
    }
}

#[test]
fn an_account_that_holds_something_is_never_forgotten() {
    let admission = admission();
    let _held = take_all(&admission.share_of(agent("a")), Resource::Downloads);
    for number in 0..3 * IDLE_ACCOUNTS_MAX {
        admission.share_of(agent(&format!("idle-{number}")));
    }
    assert!(admission.accounts() <= IDLE_ACCOUNTS_MAX + 1);
    assert!(admission.share_of(agent("a")).take(Resource::Downloads, 1).is_err());
}

#[tokio::test]
async fn a_lease_that_waits_gets_the_room_that_comes_free_or_gives_up() {
    let share = admission().share_of(agent("a"));
    let held = take_all(&share, Resource::Downloads);
    let mut waiting = share.empty_lease(Resource::Downloads);
    assert_eq!(waiting.grow_within(1, Duration::from_millis(1)).await, Err(Overloaded));
    let (grown, ()) =
        tokio::join!(biased; waiting.grow_within(1, Duration::from_secs(60)), async { drop(held) });
    assert_eq!(grown, Ok(()));
}

#[tokio::test]
async fn a_partys_backlog_does_not_delay_anothers_turn() {
    let admission = admission();
    for work in Work::ALL {
        let (release, released) = mpsc::channel::<()>();
        let released = Arc::new(Mutex::new(released));
        let mut backlog = tokio::task::JoinSet::new();
        for _ in 0..200 {
            let share = admission.share_of(agent("a"));
            let released = released.clone();
            backlog
                .spawn(async move { share.in_turn(work, move || locked(&released).recv()).await });
        }
        tokio::task::yield_now().await;
        for party in [agent("quiet"), Party::Operator] {
            assert_eq!(admission.share_of(party).in_turn(work, || "done").await, Ok("done"));
        }
        drop(release);
        assert!(backlog.join_all().await.iter().all(Result::is_ok));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_large_inspection_in_place_does_not_hold_up_its_threads_other_tasks() {
    let share = admission().share_of(agent("a"));
    let inspected = tokio::spawn(async move {
        let (sender, receiver) = mpsc::channel();
        let job = move || {
            tokio::spawn(async move { sender.send("ran meanwhile") });
            receiver.recv_timeout(Duration::from_secs(60))
        };
        share.inspect_in_place(INLINE_BODY_BYTES_MAX + 1, job).await
    });
    assert_eq!(inspected.await.unwrap(), Ok(Ok("ran meanwhile")));
}
