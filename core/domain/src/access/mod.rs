//! Who a caller is.
//!
//! A person or a dashboard presents a [`Credential`]. An agent presents a key, which the vault
//! holds as a [`Secret`], or runs in a sandbox that is bound to it. The log holds keyed digests of
//! these, and never their values.

mod binding;
mod credential;
mod scope;
mod vault;

pub(crate) use binding::{BoundAgent, bound_in_log};
pub use credential::{Actor, Credential, Role};
pub use scope::Scope;
pub use vault::Secret;
