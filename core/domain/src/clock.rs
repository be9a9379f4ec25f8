//! What the log knows of the clock that dates its records.
//!
//! A record always has the clock's own time. After a jump nobody knows which of the two times is
//! right, so for a day both count: a call must fit the budgets of each.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// A smaller step of the clock is an ordinary correction, and no jump.
pub const JUMP_MIN: Duration = Duration::from_secs(60);
/// How long after a jump the time before it still counts.
pub const DOUBT_LASTS: Duration = Duration::from_secs(86_400);
/// A longer time between two records may be a jump that no running server saw.
const GAP_MIN: Duration = Duration::from_secs(86_400);
/// A longer step back into a gap undoes that gap. A shorter one may as well have made a right clock wrong.
const UNDOING_STEP_MIN: Duration = Duration::from_secs(7 * 86_400);

/// A step of the clock, forwards or backwards.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockJump {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl ClockJump {
    /// Whether the clock went back.
    pub fn is_backwards(self) -> bool {
        self.to < self.from
    }

    fn length(self) -> Duration {
        self.from.distance_to(self.to)
    }

    /// What the time would be, had the clock not jumped.
    fn undone_at(self, now: Timestamp) -> Timestamp {
        now.plus_micros(self.from.micros() - self.to.micros())
    }
}

impl std::fmt::Display for ClockJump {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let from = jiff::Timestamp::from(self.from);
        let to = jiff::Timestamp::from(self.to);
        write!(f, "from {from:.0} to {to:.0}")
    }
}

/// A jump that may yet turn out to be a mistake.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Doubt {
    Backwards(ClockJump),
    /// A running server saw it happen.
    Forwards(ClockJump),
    /// Nothing was recorded for a long time, perhaps only because nothing happened.
    Gap(ClockJump),
}

/// The clock as the records so far show it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogClock {
    /// The time of the last record. It is `None` before the first.
    last: Option<Timestamp>,
    doubt: Option<Doubt>,
    /// When the clock last came back from a jump.
    returned_at: Option<Timestamp>,
}

impl Row for LogClock {
    const TABLE: u8 = b'T';
}

impl LogClock {
    /// The key of the one row.
    pub fn key() -> Key<Self> {
        Key::all()
    }

    /// The jump, or the long gap between records, that is in doubt at this time.
    pub fn doubted_at(mut self, now: Timestamp) -> Option<ClockJump> {
        self.advance(now);
        let (Doubt::Backwards(jump) | Doubt::Forwards(jump) | Doubt::Gap(jump)) = self.doubt?;
        Some(jump)
    }

    /// What the time is if the latest jump was a mistake, provided that it lies in another day than `now`.
    pub(crate) fn other_day(now: Timestamp, state: &mut impl Rows) -> Option<Timestamp> {
        let mut clock = state.get(&Self::key())?;
        clock.advance(now);
        let other = match clock.doubt? {
            Doubt::Backwards(jump) | Doubt::Forwards(jump) => jump.undone_at(now),
            Doubt::Gap(_) => return None,
        };
        (other.day_start() != now.day_start()).then_some(other)
    }

    /// Takes the time of the next record.
    pub(crate) fn advance(&mut self, now: Timestamp) {
        let Some(last) = self.last.replace(now) else { return };
        self.doubt = match self.doubt {
            None => doubt_about(ClockJump { from: last, to: now }),
            Some(Doubt::Backwards(jump)) => self.after_going_back(jump, last, now),
            Some(doubt @ (Doubt::Forwards(jump) | Doubt::Gap(jump))) => {
                self.after_going_forwards(doubt, jump, last.max(jump.to), now)
            }
        };
    }

    fn after_going_back(
        &mut self,
        jump: ClockJump,
        last: Timestamp,
        now: Timestamp,
    ) -> Option<Doubt> {
        if now + JUMP_MIN >= jump.from {
            self.returned_at = Some(now);
            return doubt_about(ClockJump { from: jump.from, to: now });
        }
        if now + JUMP_MIN < last {
            return Some(Doubt::Backwards(ClockJump { from: jump.undone_at(last), to: now }));
        }
        (now <= jump.to + DOUBT_LASTS).then_some(Doubt::Backwards(jump))
    }

    fn after_going_forwards(
        &mut self,
        doubt: Doubt,
        jump: ClockJump,
        last: Timestamp,
        now: Timestamp,
    ) -> Option<Doubt> {
        let step = ClockJump { from: last, to: now };
        if now > jump.to + DOUBT_LASTS {
            return doubt_about(step);
        }
        if now + JUMP_MIN >= last {
            return Some(doubt);
        }
        let is_the_way_back = match doubt {
            // A step that is far longer than the jump is a mistake of its own.
            Doubt::Forwards(_) => step.length() <= 2 * jump.length(),
            Doubt::Backwards(_) | Doubt::Gap(_) => step.length() > UNDOING_STEP_MIN,
        };
        if !is_the_way_back {
            return Some(Doubt::Backwards(step));
        }
        self.returned_at = Some(now);
        let true_time = jump.undone_at(last);
        let has_overshot = now + JUMP_MIN < true_time;
        has_overshot.then_some(Doubt::Backwards(ClockJump { from: true_time, to: now }))
    }

    /// Takes a jump that a running server saw. That is more exact than what the records' times show.
    pub(crate) fn note_jump(&mut self, jump: ClockJump) {
        let is_the_way_back =
            self.returned_at.is_some_and(|at| at.distance_to(jump.to) <= JUMP_MIN);
        if is_the_way_back {
            return;
        }
        self.doubt = match self.doubt {
            // The time before the first of several jumps is the one to remember.
            Some(Doubt::Forwards(_)) => return,
            Some(Doubt::Backwards(_)) if !jump.is_backwards() => return,
            _ if jump.is_backwards() => Some(Doubt::Backwards(jump)),
            _ => Some(Doubt::Forwards(jump)),
        };
    }
}

/// Judges the step from one record's time to the next one's.
fn doubt_about(step: ClockJump) -> Option<Doubt> {
    if step.to + JUMP_MIN < step.from {
        return Some(Doubt::Backwards(step));
    }
    (step.to > step.from + GAP_MIN).then_some(Doubt::Gap(step))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 24;

    fn hour(hour: i64) -> Timestamp {
        Timestamp::from_micros((20_000 * DAY + hour) * 3_600_000_000)
    }

    fn jump(from: i64, to: i64) -> ClockJump {
        ClockJump { from: hour(from), to: hour(to) }
    }

    /// Each step is a record's hour, with the hour from which a server saw the clock jump there.
    fn doubt_after(steps: &[(i64, Option<i64>)]) -> Option<Doubt> {
        let mut clock = LogClock::default();
        for &(to, seen_from) in steps {
            clock.advance(hour(to));
            if let Some(from) = seen_from {
                clock.note_jump(jump(from, to));
            }
        }
        clock.doubt
    }

    #[test]
    fn a_step_back_is_doubted_until_it_is_undone_or_a_day_has_passed() {
        let back = [(10, None), (10 - 3 * DAY, None)];
        assert_eq!(doubt_after(&back), Some(Doubt::Backwards(jump(10, 10 - 3 * DAY))));
        assert_eq!(doubt_after(&[back[0], back[1], (11, Some(11 - 3 * DAY))]), None);
        assert_eq!(doubt_after(&[back[0], back[1], (11 - 2 * DAY, None)]), None);
    }

    #[test]
    fn the_way_back_from_a_jump_ahead_is_no_step_back() {
        let far = 500 * DAY;
        assert_eq!(doubt_after(&[(1, None), (far, Some(2))]), Some(Doubt::Forwards(jump(2, far))));
        assert_eq!(doubt_after(&[(1, None), (far, Some(2)), (3, Some(far))]), None);
        assert_eq!(doubt_after(&[(1, None), (far, None), (3, None)]), None, "no server saw it");
    }

    #[test]
    fn a_small_jump_ahead_excuses_no_long_step_back() {
        let steps = [(20, None), (23, Some(21)), (DAY + 10, None), (10, Some(DAY + 10))];
        assert_eq!(doubt_after(&steps), Some(Doubt::Backwards(jump(DAY + 10, 10))));
    }

    #[test]
    fn a_step_back_into_a_quiet_weekend_is_doubted() {
        let steps = [(18, None), (3 * DAY + 9, None), (2 * DAY + 9, None)];
        assert_eq!(doubt_after(&steps), Some(Doubt::Backwards(jump(3 * DAY + 9, 2 * DAY + 9))));
    }
}
