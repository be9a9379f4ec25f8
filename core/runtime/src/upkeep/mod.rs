//! What happens to operations and runs with no one asking: expiry, overdue outcomes and erasure.

pub(crate) mod clock;
pub(crate) mod deadlines;
pub(crate) mod eraser;
