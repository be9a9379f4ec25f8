//! Turns the log's records into what exporters send: evidence as NDJSON or OTLP logs, and OTLP traces.
//!
//! All of it is derived from the log, off the path of a call, so it can hold no content.

pub(crate) mod batch;
mod logs;
pub(crate) mod otlp;
mod spans;
