//! Sessions: the calls and operations that a client groups under one id. A session has two
//! statuses, and what needs attention is a fact beside them.
//!
//! [`Sessions`] is the fold, and has the queries. [`Retold`] folds one session from entries that
//! the caller supplies.

mod fold;
mod query;
mod retold;
mod row;
mod runs;
mod search;
mod view;

pub use fold::Sessions;
pub(crate) use fold::Snapshot;
pub use retold::Retold;
pub(crate) use row::SessionRow;
pub(crate) use view::DETAILS_MAX;
pub use view::{Moment, Session, Status};
