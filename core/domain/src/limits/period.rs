//! The words that name a cap: the period that it bounds, and where it is set.

use crate::choices::choices;
use crate::time::Timestamp;

choices! {
    /// The span of spending that a cap bounds.
    Period {
        #[default]
        Request = "request",
        Session = "session",
        Daily = "daily",
        Monthly = "monthly",
        Run = "run",
    }
    /// The part of the configuration that sets a cap.
    CapSource {
        #[default]
        Agent = "agent",
        Default = "organization_default",
        Ceiling = "organization_ceiling",
    }
}

impl Period {
    /// The periods that follow the calendar.
    pub const WINDOWS: [Self; 2] = [Self::Daily, Self::Monthly];

    /// The end of the UTC day of `at` for a daily period, and otherwise of its month.
    pub fn window_end(self, at: Timestamp) -> Timestamp {
        if self == Self::Daily { at.next_day() } else { at.next_month() }
    }
}

/// When a call counts against daily and monthly caps.
#[derive(Clone, Copy)]
pub(crate) struct BudgetTime {
    pub(crate) now: Timestamp,
    /// What the time would be if the clock had not just jumped.
    pub(crate) other_day: Option<Timestamp>,
}

impl BudgetTime {
    /// One instant in each day, or each month, that the call counts in.
    pub(super) fn windows(self, period: Period) -> impl Iterator<Item = Timestamp> {
        let is_another =
            |other: &Timestamp| period.window_end(*other) != period.window_end(self.now);
        std::iter::once(self.now).chain(self.other_day.filter(is_another))
    }
}
