//! Calls to the proxy's root address, where the model's name chooses the provider.

use serde::{Deserialize, Serialize};

use super::Proxying;
use crate::content::BodyFault;
use crate::denial::Denial;
use crate::ids::{ModelName, ProviderName};

/// What Talon made of a call that names no provider.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AtRoot {
    /// The call goes to one of the targets of this name.
    Named(ModelName),
    /// The call asks for the list of names, which Talon answers itself.
    ListsNames,
    /// The call has no provider to go to.
    Unrouted(Unrouted),
}

/// Why no provider could be chosen for a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unrouted {
    TooLarge {
        bytes: u64,
    },
    /// The root address does not serve this method at this path.
    MethodNotAllowed,
    Body(BodyFault),
    /// The call names no model, or one that is not listed. The name is the caller's text, and is not
    /// kept.
    NameUnknown,
    /// None of the name's targets takes requests in the call's format.
    FormatNotServed,
    /// The call names a stored object that is not its agent's.
    ObjectNotOwned,
    /// The call's path names a provider that is not enabled. That name is the caller's text too.
    ProviderUnknown,
}

impl AtRoot {
    /// The facts of a call that goes to no provider. No rule reads the provider that they name.
    pub fn without_a_provider(self) -> Proxying {
        Proxying { at_root: Some(self), ..Proxying::to(ProviderName::none()) }
    }

    /// Whether the call is answered without a provider.
    pub fn has_no_provider(&self) -> bool {
        !matches!(self, Self::Named(_))
    }
}

impl Unrouted {
    pub(super) fn denial(self) -> Denial {
        match self {
            Self::TooLarge { bytes } => {
                Denial::PayloadTooLarge { bytes, limit: super::Call::PROXIED_BYTES_MAX }
            }
            Self::MethodNotAllowed => Denial::MethodNotAllowed,
            Self::Body(fault) => Denial::Body(fault),
            Self::NameUnknown => Denial::ModelNameUnknown,
            Self::FormatNotServed => Denial::FormatNotServed,
            Self::ObjectNotOwned => Denial::ObjectNotOwned,
            Self::ProviderUnknown => Denial::ProviderUnknown,
        }
    }
}
