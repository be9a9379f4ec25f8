//! Native runs: a model loop that Talon drives. A run acts only through calls and operations.
//!
//! [`StartRun`] and [`RunStep`] ask for a change, a [`RunEvent`] records it, and a [`Run`] is what
//! those events have left. What was said is kept out of the log, in a sealed [`Transcript`].

mod change;
mod claims;
mod fold;
mod format;
mod policy;
mod record;
mod request;
mod steps;
mod transcript;

pub use change::{RunChange, RunEvent, RunStatus, Task};
pub use fold::RunDue;
pub(crate) use fold::apply_to_run;
pub use format::{RunApi, RunFormat, TurnOrigin};
pub use policy::RunPolicy;
pub use record::{Awaited, Plan, Run};
pub use request::{RunRefusal, RunStep, StartRun};
pub(crate) use steps::{start_run, step_run};
pub use transcript::{Owed, Said, ToolCall, Transcript, Turn};
