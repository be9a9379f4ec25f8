//! Native runs. Their model calls take the proxy's way, and their tool calls are operations.
//!
//! `service` starts and cancels them. On the leading node, `schedule` gives each run that can go on a task,
//! in which `driver` takes one step after another: a `model_step` or a `tool_step`.

mod chain;
pub(crate) mod driver;
mod model_choice;
mod model_step;
pub(crate) mod schedule;
pub(crate) mod service;
mod step;
mod tool_step;
mod transcript;
