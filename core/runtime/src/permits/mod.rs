//! Who may do what. This is the only place that decides it.
//!
//! The access service turns a key, a cookie or an assertion into a [`VerifiedCaller`](caller::VerifiedCaller). A caller gives
//! a typed permit, and a service's method takes that permit, so an adapter cannot forget to ask. `rules` has
//! the table of who gets which.

pub(crate) mod caller;
pub(crate) mod rules;
#[cfg(test)]
mod tests;
