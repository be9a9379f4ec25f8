//! The agents: their state, their activity and how much of their budgets is used.

mod creations;
mod fold;
mod shared_budgets;
mod view;

pub use creations::MissedCreation;
pub use fold::{Activity, Fleet, UnmatchedFlowRule};
pub use shared_budgets::SharedBudget;
pub use view::{AgentView, BindingView, Budget};
