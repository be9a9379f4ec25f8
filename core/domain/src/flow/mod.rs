//! Flow rules: where the arguments of a model's tool call may come from.
//!
//! Once a conversation holds text that an outsider could have written, it is *exposed*. A worker then looks
//! up each ruled argument in the conversation, and notes its [`Origin`] in a [`TracedCall`]. [`FlowRules`]
//! judge those notes, which are all that the log holds. A call that needs approval becomes an operation,
//! which is released to the agent and never attempted.
//!
//! [`Exposure`] is what a session has read so far. It keeps the rules on when a client shortens its
//! history, and lets an approval rule ask about a session whose conversation Talon does not see.

mod denial;
mod exposure;
mod facts;
mod held;
mod policy;
mod rules;

pub use denial::FlowDenial;
pub(crate) use exposure::note_exposure;
pub use exposure::{Exposure, Reader};
pub use facts::{
    Hold, MisspeltRule, OperationFlow, Origin, ReplyFlow, RequestFlow, Trace, TraceKey, TracedCall,
    Violation,
};
pub use held::held_action_name;
pub(crate) use held::release_calls;
pub use policy::{Consequence, FlowEffect, FlowPolicy, FlowRule, RequiredOrigin};
pub use rules::FlowRules;
