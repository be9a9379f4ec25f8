//! A caller's HTTP request as an adapter hands it over, and what its headers claim.

pub(crate) mod claims;
pub(crate) mod http;
pub(crate) mod stand_in;
mod traceparent;
