//! The proxy: a provider's own API, under a prefix or at the root address, and with an agent's key.

mod answer;
mod body;
mod handler;
mod receive;
mod refusal;
mod request;
mod root;
mod upload;

pub use handler::router;
pub use root::root_router;
