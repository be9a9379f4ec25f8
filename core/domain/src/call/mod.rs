//! Model calls, from the request to the final cost.
//!
//! A worker gathers the facts of a request in a [`Call`]. The writer judges them, and records the
//! [`Verdict`] in a [`CallDecided`]. An allowed call holds a [`Reservation`] against its budgets.
//! [`ReplyRules`] judge what comes back, and a [`CallSettled`] replaces the reservation with the
//! cost. A batch keeps its reservation until a later call fetches its results.
//!
//! The order of the checks is in `admit.rs`. Those that need no state are in `screen.rs`.

mod admit;
mod app_labels;
mod at_root;
mod batch_pricing;
mod charges;
mod ending;
mod facts;
mod flow_checks;
mod name_rules;
mod personal_data;
mod pricing;
mod reply;
mod reply_rules;
mod reservation;
mod screen;
mod self_call;
mod settle;
mod socket;
mod stored;
mod stored_facts;
mod trace;
mod verdict;
mod work;

pub(crate) use admit::{
    InspectedUnder, RULES_VERSION, decide_call, decide_call_for, decide_self_call,
};
pub use app_labels::{AppLabels, LabelsLeftOut};
pub use at_root::{AtRoot, Unrouted};
pub use charges::Charge;
pub use ending::{ConnectFailure, Ending, ReplyFault};
pub use facts::{
    BindingSource, Body, Call, Channel, Claims, Delegation, Hooks, LaterTry, Method, Proxying,
    Rewrite, SessionSource,
};
pub use reply::ReplyFacts;
pub use reply_rules::ReplyRules;
pub use reservation::{
    CallFailed, CallSettled, CostBasis, OpenCall, Reservation, SandboxRequest, StrayReply, Via,
};
pub use self_call::{AgentRoute, SelfCall};
pub(crate) use settle::{decide_settlement, give_up};
pub use socket::SocketClaims;
pub use stored::{ResultsFile, StoredIds, StoredObject};
pub use trace::TraceParent;
pub use verdict::{CallDecided, Caller, Destination, InSession, Verdict};
pub use work::{FinishedWork, ModelTotal, SideWork, Work};
