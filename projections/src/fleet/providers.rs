//! How the tries at each provider have gone lately.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use talon_domain::access::Scope;
use talon_domain::call::{CallSettled, Ending};
use talon_domain::event::Entry;
use talon_domain::ids::ProviderName;
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader, RowCache};

use super::fold::Fleet;
use super::troubles::DAY_MICROS;
use crate::evidence::causes::{explain_failure, failure_code, has_failed};
use crate::evidence::id_of;

const HOUR_MICROS: i64 = 3_600_000_000;

/// A provider's tries in the last 24 hours, with its latest success and failure of any time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ProviderHealth {
    pub tries: u64,
    /// The tries that ended in any error, whether or not a later try saved the call.
    pub failures: u64,
    pub last_success_at: Option<Timestamp>,
    pub last_failure: Option<ProviderFailure>,
}

/// One try that failed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProviderFailure {
    pub at: Timestamp,
    pub evidence_id: String,
    code: String,
    /// The provider refused what the caller wrote, so it is answering all the same.
    blames_the_caller: bool,
}

impl ProviderFailure {
    /// Says what happened, and what to do about it.
    pub fn explanation(&self) -> String {
        explain_failure(&self.code)
    }
}

impl ProviderHealth {
    /// Whether the latest try was within the last 24 hours, and failed through no fault of its caller's.
    pub fn is_failing(&self) -> bool {
        let Some(failure) = &self.last_failure else { return false };
        self.tries > 0 && !failure.blames_the_caller && Some(failure.at) > self.last_success_at
    }
}

/// One tenant's tries at one provider.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Tries {
    provider: ProviderName,
    hours: Vec<HourOfTries>,
    last_success_at: Option<Timestamp>,
    last_failure: Option<ProviderFailure>,
}

impl Row for Tries {
    const TABLE: u8 = b'P';
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct HourOfTries {
    start: Timestamp,
    tries: u64,
    failures: u64,
}

impl HourOfTries {
    fn is_recent(&self, now: Timestamp) -> bool {
        self.start.plus_micros(DAY_MICROS) > now
    }
}

pub(super) fn note_try(rows: &mut RowCache, settled: &CallSettled, entry: &Entry) {
    let CallSettled { reservation, reply, .. } = settled;
    let is_a_failure = has_failed(reply);
    // Any other ending says nothing of the provider, and the second settlement of deferred work is no try.
    let has_answered = matches!(reply.ending, Ending::Completed | Ending::Stopped);
    if !(is_a_failure || has_answered) || !reply.finished.is_empty() {
        return;
    }
    let at = entry.time;
    let key = Key::all().text(&reservation.owner.tenant).text(&reservation.provider);
    let none_yet = || Tries {
        provider: reservation.provider.clone(),
        hours: Vec::new(),
        last_success_at: None,
        last_failure: None,
    };
    rows.upsert(key, none_yet, |tries| {
        let start = at.plus_micros(-(at.micros() % HOUR_MICROS));
        let failures = u64::from(is_a_failure);
        match tries.hours.last_mut() {
            Some(hour) if hour.start >= start => {
                hour.tries += 1;
                hour.failures += failures;
            }
            _ => {
                tries.hours.retain(|hour| hour.is_recent(at));
                tries.hours.push(HourOfTries { start, tries: 1, failures });
            }
        }
        if is_a_failure {
            let code = failure_code(reply.ending, reply.meant_status());
            let blames_the_caller = !reply.is_failure();
            tries.last_failure =
                Some(ProviderFailure { at, evidence_id: id_of(entry), code, blames_the_caller });
        } else {
            tries.last_success_at = Some(at);
        }
    });
}

impl Fleet {
    /// The health of each provider that the scope's tenant has tried.
    pub fn provider_health(
        reader: &Reader,
        scope: &Scope,
        now: Timestamp,
    ) -> Result<BTreeMap<ProviderName, ProviderHealth>, EngineError> {
        let keys = scope.tenant.as_ref().map_or(Key::all(), |tenant| Key::all().text(tenant));
        let mut providers = BTreeMap::<_, ProviderHealth>::new();
        for row in reader.fold::<Self>().under(keys) {
            let Tries { provider, hours, last_success_at, last_failure } = row?;
            let health = providers.entry(provider).or_default();
            for hour in hours.iter().filter(|hour| hour.is_recent(now)) {
                health.tries += hour.tries;
                health.failures += hour.failures;
            }
            health.last_success_at = health.last_success_at.max(last_success_at);
            health.last_failure = health.last_failure.take().max(last_failure);
        }
        Ok(providers)
    }
}
