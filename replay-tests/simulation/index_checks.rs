//! Holds the indexes behind filters and the inbox to a plain reading of the whole log.

use std::collections::BTreeSet;

use talon_domain::action::{ApprovalStatus, OperationStatus};
use talon_domain::ids::Seq;
use talon_engine::Reader;
use talon_projections::evidence::{Evidence, Filter, Index};
use talon_projections::operation::{Operations, WaitsFor};
use talon_projections::{Cursor, Order, Scope, Selection};

/// Pages of this size start and end inside the index's rows.
const PAGE_RECORDS: usize = 97;

fn through_every_page(log: &Reader, filter: &Filter, order: Order) -> Vec<Seq> {
    let mut found = Vec::new();
    let mut next = Some(Cursor::default());
    while let Some(cursor) = next {
        let page = Index::page(log, filter.clone(), order, cursor, PAGE_RECORDS).unwrap();
        found.extend(page.items.iter().map(|record| record.log.sequence));
        next = page.next;
    }
    found
}

pub(super) fn filters_find_what_a_scan_finds(log: &Reader) {
    let mut records = Vec::new();
    for entry in log.entries(1).map(Result::unwrap) {
        records.extend(Evidence::of(&entry).map(|record| (record, entry.event.about().denial)));
    }
    let check = |filter: Filter, order: Order, is_wanted: &dyn Fn(&Evidence, bool) -> bool| {
        let wanted = records.iter().filter(|(record, is_denial)| is_wanted(record, *is_denial));
        let mut wanted: Vec<_> = wanted.map(|(record, _)| record.log.sequence).collect();
        if order == Order::Newest {
            wanted.reverse();
        }
        assert_eq!(through_every_page(log, &filter, order), wanted, "{filter:?}, {order:?} first");
    };

    let denials = Filter { denials_only: true, ..Filter::default() };
    check(denials.clone(), Order::Oldest, &|_, is_denial| is_denial);

    let is_a_denied_call = |record: &&Evidence| {
        record.status == "denied"
            && !record.agent_id.is_empty()
            && !record.execution.model_used.is_empty()
    };
    let sample = records.iter().map(|(record, _)| record).rfind(is_a_denied_call).unwrap();
    let scope = Scope { tenant: None, agent: Some(sample.agent_id.parse().unwrap()) };
    let of_calls = Filter { scope, invocation_type: Some("gateway*".into()), ..denials };
    check(of_calls, Order::Newest, &|record, is_denial| {
        is_denial
            && record.agent_id == sample.agent_id
            && record.invocation_type.starts_with("gateway")
    });

    let (code, model) = (&sample.policy_decision.reason_code, &sample.execution.model_used);
    let by_reason = Filter {
        reason: Some(code.clone()),
        model: Some(model.to_uppercase()),
        ..Filter::default()
    };
    for order in [Order::Newest, Order::Oldest] {
        check(by_reason.clone(), order, &|record, _| {
            let has_code = record.explanations.iter().any(|explanation| explanation.code == *code);
            has_code && record.execution.model_used == *model
        });
    }
}

pub(super) fn the_inbox_lists_what_waits(log: &Reader) {
    let all = Selection { order: Order::Oldest, limit: 10_000, ..Selection::default() };
    let pending = Operations::with_approval(log, &all, Some(ApprovalStatus::Pending));
    let unknown = Operations::list(log, &all, Some(OperationStatus::Unknown));
    for (waits_for, listed) in [(WaitsFor::Approval, pending), (WaitsFor::Reconciliation, unknown)]
    {
        let listed: BTreeSet<_> =
            listed.unwrap().items.iter().map(|operation| operation.intent.reference).collect();
        let waiting = Operations::waiting(log, &all.scope, waits_for).unwrap();
        assert_eq!(waiting.len(), listed.len(), "{waits_for:?}");
        assert!(waiting.iter().all(|row| listed.contains(&row.reference)), "{waits_for:?}");
    }
}
