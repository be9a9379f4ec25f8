//! Short validated names. They are the only text of a caller's that may enter the log.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// Text that is not a valid name. The message says what was expected and never repeats the text,
/// which may be a secret in the wrong place.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{what} is 1 to {max_bytes} characters: {alphabet}")]
pub struct InvalidName {
    what: &'static str,
    max_bytes: usize,
    alphabet: &'static str,
}

/// The characters that a kind of name may have, besides lower-case letters and digits.
struct Alphabet {
    upper_case: bool,
    marks: &'static [u8],
    described: &'static str,
}

impl Alphabet {
    fn holds(&self, text: &str) -> bool {
        let is_plain = |byte: u8| {
            byte.is_ascii_lowercase()
                || byte.is_ascii_digit()
                || (self.upper_case && byte.is_ascii_uppercase())
                || self.marks.contains(&byte)
        };
        // An alphabet with a space is for people, whose letters need not be ASCII.
        if self.marks.contains(&b' ') {
            let fits =
                |letter: char| letter.is_alphabetic() || u8::try_from(letter).is_ok_and(is_plain);
            return text.trim() == text && text.chars().all(fits);
        }
        text.bytes().all(is_plain)
    }
}

const SLUG: Alphabet = Alphabet {
    upper_case: false,
    marks: b"_-",
    described: "lower-case letters, digits, `_` and `-`",
};
const WORD: Alphabet =
    Alphabet { upper_case: true, marks: b"_-.", described: "letters, digits and `_-.`" };
const PATH: Alphabet =
    Alphabet { upper_case: true, marks: b"_-.:/@+", described: "letters, digits and `_-.:/@+`" };
/// This also has angle brackets, so that a template loads with its `<blanks>`.
const TEMPLATE: Alphabet =
    Alphabet { upper_case: true, marks: b"_-.:/@+<>", described: "letters, digits and `_-.:/@+`" };
const MODEL: Alphabet = Alphabet {
    upper_case: true,
    marks: b"_-.:/@+=[]",
    described: "letters, digits and `_-.:/@+=[]`",
};
const HTTP_TOKEN: Alphabet = Alphabet {
    upper_case: true,
    marks: b"!#$%&'*+-.^_`|~",
    described: "letters, digits and !#$%&'*+-.^_`|~",
};
const IDENTIFIER: Alphabet =
    Alphabet { upper_case: false, marks: b"_", described: "lower-case letters, digits and `_`" };
const ID: Alphabet =
    Alphabet { upper_case: true, marks: b"_-.:", described: "letters, digits and `_-.:`" };
const PERSON: Alphabet = Alphabet {
    upper_case: true,
    marks: b" _-.@+'",
    described: "letters, digits, spaces and `_-.@+'`",
};
const HOST: Alphabet = Alphabet {
    upper_case: false,
    marks: b"_-.:",
    described: "lower-case letters, digits and `_-.:`",
};

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident: $what:literal, $alphabet:ident, $max_bytes:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "SmolStr")]
        pub struct $name(SmolStr);

        impl $name {
            /// The name, exactly as it was parsed.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                SmolStr::new(text).try_into()
            }
        }

        impl TryFrom<SmolStr> for $name {
            type Error = InvalidName;

            fn try_from(text: SmolStr) -> Result<Self, InvalidName> {
                let fits = (1..=$max_bytes).contains(&text.len());
                if fits && $alphabet.holds(&text) {
                    return Ok(Self(text));
                }
                Err(InvalidName { what: $what, max_bytes: $max_bytes, alphabet: $alphabet.described })
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "minLength": 1, "maxLength": $max_bytes })
            }
        }
    )*};
}

names! {
    /// An agent's name, which is unique within an installation.
    AgentName: "an agent name", SLUG, 128;
    /// Names a group of agents whose records are kept from other groups.
    TenantId: "a tenant id", WORD, 128;
    /// A provider's name in the configuration, which is also its path on the proxy.
    ProviderName: "a provider name", HOST, 64;
    /// Names an entry of the vault.
    SecretName: "a secret name", PATH, 128;
    /// A model's name, as a request or the price table spells it.
    ModelName: "a model name", MODEL, 256;
    /// The name of a tool that a request declares, a reply calls or an MCP server offers.
    ToolName: "a tool name", PATH, 128;
    /// The name of a detection rule (`EMAIL_ADDRESS`) or of what it finds (`email`).
    Label: "a recognizer or entity name", WORD, 64;
    /// An id or label from a caller's header: a session, a sub-agent, a client.
    Token: "an id", HTTP_TOKEN, 128;
    /// An id that an external runtime made: a sandbox, a request, a registration.
    RuntimeRef: "a sandbox id", PATH, 128;
    /// A workload's verified identity, such as `spiffe://openshell/sandbox/<id>`.
    Subject: "a workload subject", TEMPLATE, 256;
    /// A host's name or address, in the spelling that [`Host::normalized`] gives.
    Host: "a host name", HOST, 253;
    /// Names an action within one agent's catalog.
    ActionName: "an action name", IDENTIFIER, 64;
    /// The caller's id for an operation.
    OperationId: "an operation id", ID, 128;
    /// Names a rule on actions within its layer of policy.
    RuleId: "a rule id", SLUG, 64;
    /// A group of approvers.
    Group: "a group", SLUG, 64;
    /// The name of a credential's holder. Its letters need not be ASCII.
    PersonName: "a name", PERSON, 128;
}

impl Default for TenantId {
    fn default() -> Self {
        Self(SmolStr::new_static("default"))
    }
}

impl TenantId {
    /// A tenant that no agent can be in, since no file can spell it. Its scope holds nothing.
    pub fn of_no_one() -> Self {
        Self(SmolStr::new_static("(none)"))
    }
}

impl ProviderName {
    /// Stands in the log for the provider of a call that has none.
    pub(crate) fn none() -> Self {
        Self(SmolStr::new_static("none"))
    }
}

impl Subject {
    /// What comes before the sandbox's id in a sandbox's subject.
    pub const SANDBOX_PREFIX: &str = "spiffe://openshell/sandbox/";

    /// The subject by which a sandbox is bound to an agent.
    pub fn of_sandbox(sandbox: &RuntimeRef) -> Self {
        Self([Self::SANDBOX_PREFIX, sandbox.as_str()].into_iter().collect())
    }

    /// The sandbox's id, or `None` if the subject is not a sandbox's.
    pub fn sandbox(&self) -> Option<RuntimeRef> {
        self.0.strip_prefix(Self::SANDBOX_PREFIX)?.parse().ok()
    }
}

impl Host {
    /// Stands in the log for a host whose name holds personal data.
    pub fn withheld() -> Self {
        Self(SmolStr::new_static("withheld.invalid"))
    }

    /// The one spelling of a host: lower case, with no brackets and no final dot.
    pub fn normalized(host: &str) -> Option<Self> {
        let bare = host.trim_start_matches('[').trim_end_matches([']', '.']);
        bare.to_ascii_lowercase().parse().ok()
    }
}

/// The agent that something belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub tenant: TenantId,
    pub agent: AgentName,
}
