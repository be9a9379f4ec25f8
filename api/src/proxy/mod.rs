//! The proxy: a provider's own API, under a prefix and with an agent's key.

mod answer;
mod body;
mod handler;
mod refusal;
mod request;

pub use handler::router;
