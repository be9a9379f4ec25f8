//! The agents: their state, their activity and how much of their budgets is used.

mod creations;
mod fold;
mod notices;
mod providers;
mod shared_budgets;
mod troubles;
mod unbound;
mod view;

pub use creations::MissedCreation;
pub use fold::{Activity, Fleet, UnmatchedFlowRule};
pub use notices::{Notice, Severity};
pub use providers::{ProviderFailure, ProviderHealth};
pub use shared_budgets::SharedBudget;
pub use unbound::UnboundSandbox;
pub use view::{AgentView, BindingView, Budget};
