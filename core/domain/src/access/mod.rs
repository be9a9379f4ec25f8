//! Who a caller is.
//!
//! A person signs in through the company's identity provider and has a [`Standing`], or presents a
//! [`Credential`], as a dashboard does. An agent presents a key, or runs in a sandbox that is bound to
//! it. Its keys are the [`Secret`] that its file names, and any [`AgentKey`] that was issued for it. The
//! log holds keyed digests of keys, and never their values.

mod administrator;
mod agent_key;
mod binding;
mod command;
mod credential;
mod event;
mod fold;
mod scope;
mod standing;
mod vault;

pub use administrator::Administrator;
pub use agent_key::{AgentKey, KeyStatus, PresentedKey, UsedKey};
pub(crate) use binding::{BoundAgent, bound_in_log};
pub(crate) use command::decide_access;
pub use command::{AccessCommand, AccessRefusal};
pub use credential::{Actor, Credential, Role};
pub use event::{AccessEvent, NewSignIn, SignInChannel, SignedInAs};
pub(crate) use fold::apply_access;
pub use fold::{ErasedName, SignedOut};
pub use scope::Scope;
pub use standing::{Confirmation, Rights, Standing};
pub use vault::Secret;
