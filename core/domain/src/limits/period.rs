//! The words that name a cap: the period that it bounds, and where it is set.

use crate::choices::choices;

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
