//! The end user and the tags that an app attributes a call to.

use serde::{Deserialize, Serialize};

use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{OpaqueId, PersonId, TagId};

/// Whom and what a call was made for, in its app's word. The names are sealed outside the log.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AppLabels {
    #[serde(skip_serializing_if = "is_default")]
    pub end_user: Option<PersonId>,
    /// These are sorted, and none is there twice.
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<TagId>,
    /// Why some of what the app sent is missing here.
    #[serde(skip_serializing_if = "is_default")]
    pub left_out: Option<LabelsLeftOut>,
}

impl AppLabels {
    /// The header that names the end user.
    pub const END_USER_HEADER: &str = "x-talon-end-user";
    /// The header that lists the tags, with commas between them.
    pub const TAGS_HEADER: &str = "x-talon-tags";
    /// The longest name of an end user or a tag. Any email address fits.
    pub const NAME_BYTES_MAX: usize = 256;
    /// The most tags on one call.
    pub const TAGS_MAX: usize = 16;

    /// Adds a tag, or sets the end user.
    pub fn add(&mut self, id: OpaqueId) {
        match id {
            OpaqueId::Person(end_user) => self.end_user = Some(end_user),
            OpaqueId::Tag(tag) => {
                if let Err(index) = self.tags.binary_search(&tag) {
                    self.tags.insert(index, tag);
                }
            }
        }
    }
}

choices! {
    /// Why a call's record lacks an end user or a tag that its app sent.
    LabelsLeftOut {
        /// A header is past its limits, or is not text.
        #[default]
        Invalid = "invalid",
        /// The agent's file says `accept_client_metadata: false`.
        NotAccepted = "not_accepted",
        /// A name is new, and the call was about to be denied, so the name was not stored.
        NewInDeniedCall = "new_in_denied_call",
        /// A name is new, and the agent has used up its share of new names.
        TooManyNewNames = "too_many_new_names",
    }
}
