//! Calls that Talon sends itself: each try is decided, sent and settled before the next begins.

pub(crate) mod answer;
mod arrivals;
mod failover;
mod first_event;
mod follow_up;
mod gather;
mod itinerary;
mod relay;
pub(crate) mod request;
mod root;
mod service;
mod stream;
pub(super) mod targets;
mod upload_ticket;
mod upstream;
