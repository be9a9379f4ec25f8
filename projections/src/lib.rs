//! Read models. Each is a deterministic fold over the log, and every surface shows the same one.
//!
//! | Module | What it shows | Its fold |
//! |---|---|---|
//! | [`evidence`] | Each record of the log, in an auditor's words | [`evidence::Index`] |
//! | [`operation`] | Operations, approvals and attempts | [`operation::Operations`] |
//! | [`session`], [`run`] | Sessions and their native runs, today or in the past | [`session::Sessions`] |
//! | [`cost`] | Spend by day, agent, provider and model | [`cost::Costs`] |
//! | [`fleet`], [`trend`] | The agents, and their activity over time | [`fleet::Fleet`] |
//! | [`keys`] | Agents' keys, and the people who hold them or sign in | [`keys::Keys`] |
//! | [`search`] | Whatever a piece of an id finds | It uses the others |
//! | [`catalog`], [`effective`] | An agent's actions and merged policy | None: they read the policy |
//! | [`export`], [`tail`], [`what_if`] | Files of evidence, raw records and trials of a draft | None: they read the log |
//! | [`compliance`] | One tenant's use cases over a period, for an auditor | None: it reads the log |
//!
//! A fold records what happened and never judges it again. It lists every kind of event, so that a
//! new kind forces a choice in each. Raise a fold's `VERSION` when the rows that it makes from an
//! existing log change, and they are rebuilt at the next start.

pub mod catalog;
pub mod compliance;
pub mod cost;
pub mod effective;
pub mod evidence;
pub mod export;
pub mod fleet;
pub mod flow;
pub mod keys;
pub mod names;
pub mod operation;
pub mod run;
pub mod search;
pub mod session;
pub mod tail;
pub mod text;
pub mod trend;
pub mod what_if;

mod compat;
mod currencies;
mod cut;
mod hidden;
mod history;
mod id_index;
mod listing;
mod page;
mod rings;
mod until;
mod views;

pub use currencies::CurrencyTotal;
pub use cut::Cut;
pub use hidden::{hidden_in, is_hidden, visible};
pub use listing::Selection;
pub use page::{Cursor, Order, Page};
pub use talon_domain::access::Scope;
use talon_engine::Hosted;
pub use until::{Since, Until};

/// Every fold of this crate. An engine must host them all before any read model can be asked.
pub const FOLDS: &[Hosted] = &[
    Hosted::of::<session::Sessions>(),
    Hosted::of::<operation::Operations>(),
    Hosted::of::<evidence::Index>(),
    Hosted::of::<cost::Costs>(),
    Hosted::of::<fleet::Fleet>(),
    Hosted::of::<keys::Keys>(),
];
