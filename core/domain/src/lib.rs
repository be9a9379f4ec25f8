//! Talon's vocabulary and its decisions.
//!
//! [`command::decide`] turns a command into events, and [`state::apply`] folds an event into the
//! rows that the next decision reads. Nothing here does I/O, reads a clock or draws a random
//! number, so a replay of the log comes to the same result.
//!
//! ```text
//! Command --decide--> Events --(the log)--> apply --> Rows
//!             ^                                        |
//!             +----------------------------------------+
//! ```
//!
//! Start with the modules of that loop:
//!
//! | Module | What it holds |
//! |---|---|
//! | [`command`] | What the writer can be asked, why it may refuse, and `decide` |
//! | [`event`] | Every kind of fact that a log holds |
//! | [`state`] | The rows that decisions read, and `apply` |
//!
//! These are the things that Talon governs, each with its events, rows and rules:
//!
//! | Module | What it holds |
//! |---|---|
//! | [`call`] | A model call, its verdict, its reply and its settlement |
//! | [`action`] | The catalog of actions, and operations with their approvals and attempts |
//! | [`run`] | Model loops that Talon drives itself |
//! | [`mcp`] | A sandbox's messages to an MCP server, and the calls among them that wait for approval |
//! | [`interception`] | The calls to OpenShell's gateway that Talon rules on |
//! | [`access`] | People's credentials, the vault's entries and the bindings of sandboxes |
//! | [`custody`] | What happens to the log and the sealed content themselves: damage, witnesses and erasures |
//!
//! They are judged with the help of these:
//!
//! | Module | What it holds |
//! |---|---|
//! | [`policy`] | The validated configuration, and its generations |
//! | [`flow`] | The rules on where a tool call's arguments come from, and what each session has read |
//! | [`content`] | What inspection learned about a request |
//! | [`limits`] | Budgets, their thresholds and rate limits |
//! | [`clock`] | The jumps of the clock that the log has seen |
//! | [`denial`] | The reasons for a denial, with their codes and explanations |
//! | [`family`], [`route`] | The kinds of provider, and the routes of theirs that Talon can read |
//! | [`snapshot`], [`cloud_names`] | The dates, versions and regions in the names of models and tools |
//! | [`audit`] | Checks of a recorded log, and trials of a draft policy on it |
//!
//! [`ids`], [`money`], [`time`], [`note_key`] and [`encoding`] hold the plain values that all the
//! others use.

pub mod access;
pub mod action;
pub mod audit;
pub mod call;
pub mod clock;
pub mod cloud_names;
pub mod command;
pub mod content;
pub mod custody;
pub mod denial;
pub mod detection;
pub mod encoding;
pub mod event;
pub mod family;
pub mod flow;
pub mod ids;
pub mod interception;
pub mod limits;
pub mod mcp;
pub mod money;
pub mod note_key;
pub mod policy;
pub mod route;
pub mod run;
pub mod snapshot;
pub mod state;
pub mod time;

mod choices;
mod compat;
#[cfg(test)]
mod tests;

#[doc(hidden)]
pub use compat::*;
