//! Policy as the log holds it: validated, with no secret and no one's contact details.
//!
//! A [`Policy`] has three layers: the [`Organization`], each [`Provider`] and each [`Agent`]. They
//! stay apart, so that a denial can name the file and key that caused it. A [`Generation`] is one
//! version of the policy with its digests, and every decision names the generation that it used.

mod generation;
mod generations;
mod glob;
mod layers;
mod model_names;
mod tool_names;

pub use generation::Generation;
pub(crate) use generation::stored_id;
pub use generations::{Generations, UnreadableGeneration};
pub use glob::{Glob, List, Lists};
pub use layers::{
    Agent, AttachmentAction, Attachments, Caps, Egress, EgressRule, Entities, Layer, Organization,
    Permission, PiiAction, Policy, PolicyDigests, Provider, Retry, Rules, SandboxStreams,
    StoreMode, ToolAction, ToolContent, Unpriced, VertexPlace,
};
pub use model_names::{NamedModel, Target};
pub(crate) use tool_names::NamedTool;
