//! Calls that Talon sends itself: each try is decided, sent and settled before the next begins.

mod advice;
pub(crate) mod answer;
mod arrivals;
mod failover;
mod first_event;
mod relay;
pub(crate) mod request;
mod service;
mod stream;
mod upstream;
