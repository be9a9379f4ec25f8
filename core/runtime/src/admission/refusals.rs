//! Counts the refusals of agents that are disabled or over their rate limit, once the writer gives
//! those no more records of their own. The counts are logged with those of refused identities.

use std::sync::Mutex;

use talon_domain::{Command, CountedReason, Owner, Token, UnrecordedRefusals};

use crate::{Talon, locked, now};

/// For one agent between two reports. The refusals in further sessions count in none.
const SESSIONS_MAX: usize = 64;

/// What was refused.
pub(crate) enum Refused {
    ModelCall { session: Option<Token> },
    Action,
}

#[derive(Default)]
pub(crate) struct Unrecorded {
    counts: Mutex<foldhash::HashMap<Owner, UnrecordedRefusals>>,
}

impl Unrecorded {
    /// Whether the agent has had a refusal counted since the last report, and so is likely to have
    /// its next call refused too.
    pub(crate) fn has_counts_of(&self, owner: &Owner) -> bool {
        locked(&self.counts).contains_key(owner)
    }
}

impl Talon {
    /// Counts a request for an operation or a run, if `code` is that of a disabled or rate-limited agent.
    pub fn count_refused_action(&self, owner: &Owner, code: &str) {
        self.count_refusal(owner, Refused::Action, code);
    }

    pub(crate) fn count_refusal(&self, owner: &Owner, refused: Refused, code: &str) {
        let Some(reason) = CountedReason::of_code(code) else { return };
        let mut all = locked(&self.admission.unrecorded.counts);
        let of_agent = all.entry(owner.clone()).or_insert_with(|| UnrecordedRefusals {
            owner: owner.clone(),
            since: now(),
            by_session: Default::default(),
        });
        let by_session = &mut of_agent.by_session;
        let counts = match refused {
            Refused::ModelCall { session } => {
                let has_room = by_session.len() < SESSIONS_MAX || by_session.contains_key(&session);
                &mut by_session.entry(session.filter(|_| has_room)).or_default().calls
            }
            Refused::Action => &mut by_session.entry(None).or_default().actions,
        };
        *counts.entry(reason).or_default() += 1;
        drop(all);
        self.flood.has_counts();
    }

    pub(crate) async fn report_unrecorded_refusals(&self) {
        let counted = std::mem::take(&mut *locked(&self.admission.unrecorded.counts));
        for refusals in counted.into_values() {
            if let Err(error) = self.engine.submit(Command::CountAgentRefusals(refusals)).await {
                tracing::error!("a count of refused requests is lost: {error}");
            }
        }
    }
}
