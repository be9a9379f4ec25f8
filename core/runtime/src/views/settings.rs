//! Reads the sealed settings of a generation in the log.

use talon_config::Settings;
use talon_domain::ids::Digest;

use super::Views;
use crate::error::Fault;
use crate::permits::rules::ReadPermit;
use crate::support::blocking;

impl Views {
    /// The settings with this digest, or `None` once later ones have replaced and erased them. They are of
    /// every tenant, and the caller may show only what is within the permit's scope.
    ///
    /// These can differ from the settings in force, since a command that only reads logs no edit.
    pub async fn sealed_settings(
        &self,
        _: &ReadPermit,
        id: Digest,
    ) -> Result<Option<Settings>, Fault> {
        let store = self.policy.sealed_settings().clone();
        blocking(move || store.find_value(id)).await
    }
}
