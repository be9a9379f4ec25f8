//! Native runs: a model loop that Talon drives. A run acts only through calls and operations.
//!
//! [`StartRun`] and [`RunStep`] ask for a change, a [`RunEvent`] records it, and a [`Run`] is what
//! those events have left. What was said is kept out of the log, in a sealed [`Transcript`].

mod policy;
mod record;
mod steps;
mod transcript;

pub use policy::RunPolicy;
pub(crate) use record::apply_to_run;
pub use record::{Awaited, Plan, Run, RunChange, RunDue, RunEvent, RunStatus, Task};
pub use steps::{RunRefusal, RunStep, StartRun};
pub(crate) use steps::{start_run, step_run};
pub use transcript::{Owed, Said, ToolCall, Transcript, Turn};
