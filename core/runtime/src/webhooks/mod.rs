//! Tells other systems what the log holds: notices for webhooks, and evidence and traces for exporters.
//!
//! An exporter is a webhook that is sent batches. Both have a name, a cursor in the log and a courier.

mod courier;
mod message;
mod notices;
mod post;
pub(crate) mod service;
mod slack;
pub(crate) mod status;
