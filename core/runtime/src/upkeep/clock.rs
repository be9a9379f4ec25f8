//! Watches the clock for jumps, and gives the timers a time that a jump does not move.
//!
//! The system's steady clock only counts the time that passes, so it shows when the time of day has jumped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use talon_domain::clock::{ClockJump, DOUBT_LASTS, JUMP_MIN, LogClock};
use talon_domain::command::Command;
use talon_domain::custody::{CustodyCommand, LatestJump};
use talon_domain::time::Timestamp;
use tokio::sync::Mutex;

use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::service::Ledger;
use crate::policy::live::LivePolicy;

/// Approvals and runs are spared for no longer than this, since they must end soon if the new time is right.
const DEADLINES_WAIT_MAX: Duration = Duration::from_secs(600);
/// A shorter time between the last record and a start is too usual to tell anyone of.
const REPORTED_GAP_MIN: Duration = Duration::from_secs(30 * 86_400);

/// The time by which each kind of timer goes. Neither is later than the clock.
#[derive(Clone, Copy)]
pub(crate) struct TimerTime {
    /// Approvals expire, and attempts and runs time out, by this.
    pub(crate) for_deadlines: Timestamp,
    /// Content is destroyed by this. It is never later than the other.
    pub(crate) for_erasure: Timestamp,
    /// Whether the clock is ahead of `for_erasure`.
    pub(crate) is_in_doubt: bool,
}

/// What the clock showed at one instant of the steady clock.
#[derive(Clone, Copy)]
struct Sample {
    time: Timestamp,
    taken: Instant,
}

impl Sample {
    /// What the clock would show at a later instant, if it did not jump.
    fn time_at(self, later: Instant) -> Timestamp {
        self.time + (later - self.taken)
    }
}

/// The time from before a jump ahead, by which the timers go on for a while.
#[derive(Clone, Copy)]
struct EarlierTime {
    /// It was taken at the latest such jump.
    sample: Sample,
    spares_deadlines: bool,
}

#[derive(Default)]
struct Seen {
    last: Option<Sample>,
    earlier: Option<EarlierTime>,
}

pub(crate) struct ClockWatch {
    ledger: Arc<Ledger>,
    policy: Arc<LivePolicy>,
    seen: Mutex<Seen>,
}

impl ClockWatch {
    pub(crate) fn new(foundation: &Foundation) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            policy: foundation.policy.clone(),
            seen: Mutex::default(),
        }
    }

    /// Reads the clock, and records a jump if there has been one since the last reading.
    pub(crate) async fn read(&self) -> Result<TimerTime, Fault> {
        let mut seen = self.seen.lock().await;
        let now = self.sample().await?;
        let while_stopped = seen.last.is_none();
        let jump = match seen.last {
            Some(last) => jump_between(last, now),
            None => {
                self.ledger.row(LogClock::key()).await?.and_then(|clock| clock.doubted_at(now.time))
            }
        };
        seen.last = Some(now);
        if let Some(jump) = jump {
            let is_worth_telling =
                !while_stopped || jump.is_backwards() || jump.to > jump.from + REPORTED_GAP_MIN;
            seen.earlier = earlier_time_after(jump, seen.earlier, now, is_worth_telling);
            if is_worth_telling {
                self.record(jump, while_stopped).await?;
            }
        }
        let grace =
            self.policy.active().map_or(DOUBT_LASTS, |active| active.settings.log.clock_grace);
        seen.earlier.take_if(|earlier| now.taken - earlier.sample.taken >= grace);
        Ok(timer_time(seen.earlier, now))
    }

    /// A database can take so long to tell its time that the wait would look like a jump.
    async fn sample(&self) -> Result<Sample, Fault> {
        loop {
            let taken = Instant::now();
            let time = self.ledger.time().await?;
            if taken.elapsed() < JUMP_MIN / 2 {
                return Ok(Sample { time, taken });
            }
        }
    }

    async fn record(&self, jump: ClockJump, while_stopped: bool) -> Result<(), Fault> {
        let latest = self.ledger.row(LatestJump::key()).await?;
        let is_known = latest.is_some_and(|latest| latest.jump.from == jump.from);
        if !is_known {
            tracing::warn!("{}", warning_about(LatestJump { jump, while_stopped }));
            self.ledger
                .submit(Command::Custody(CustodyCommand::RecordJump { jump, while_stopped }))
                .await?;
        }
        Ok(())
    }
}

fn jump_between(last: Sample, now: Sample) -> Option<ClockJump> {
    let expected = last.time_at(now.taken);
    (expected.distance_to(now.time) > JUMP_MIN)
        .then_some(ClockJump { from: expected, to: now.time })
}

/// After several jumps, the timers go by the earliest of the times that are still in doubt.
fn earlier_time_after(
    jump: ClockJump,
    before: Option<EarlierTime>,
    now: Sample,
    spares_deadlines: bool,
) -> Option<EarlierTime> {
    let time = before.map_or(jump.from, |before| before.sample.time_at(now.taken).min(jump.from));
    let sample = Sample { time, taken: now.taken };
    (time + JUMP_MIN < now.time).then_some(EarlierTime { sample, spares_deadlines })
}

fn timer_time(earlier: Option<EarlierTime>, now: Sample) -> TimerTime {
    let Some(EarlierTime { sample, spares_deadlines }) = earlier else {
        return TimerTime { for_deadlines: now.time, for_erasure: now.time, is_in_doubt: false };
    };
    let for_erasure = sample.time_at(now.taken).min(now.time);
    let are_deadlines_spared = spares_deadlines && now.taken - sample.taken < DEADLINES_WAIT_MAX;
    let for_deadlines = if are_deadlines_spared { for_erasure } else { now.time };
    TimerTime { for_deadlines, for_erasure, is_in_doubt: true }
}

/// What an operator is told of a jump.
pub(crate) fn warning_about(LatestJump { jump, while_stopped }: LatestJump) -> String {
    if jump.is_backwards() {
        format!("the clock went back {jump}; check it. No day's budget is given out a second time")
    } else if while_stopped {
        format!(
            "the clock went {jump} with no record between; check it, unless Talon was idle for that long. \
             No content is erased by the new time until log.clock_grace has passed"
        )
    } else {
        format!(
            "the clock jumped ahead {jump}; check it. No content is erased by the new time until log.clock_grace has passed"
        )
    }
}
