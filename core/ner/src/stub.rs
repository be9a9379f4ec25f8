//! Takes the place of the module `full` in a build without that feature.

use std::path::Path;

use crate::{Entity, ModelError};

/// This build never loads a model, so the type has no values.
pub(crate) enum Runtime {}

impl Runtime {
    pub(crate) fn load(_folder: &Path) -> Result<Self, ModelError> {
        Err(ModelError::NotInThisBuild)
    }

    pub(crate) fn version(&self) -> &str {
        match *self {}
    }

    pub(crate) fn find(&self, _texts: &[&str]) -> Result<Vec<Vec<Entity>>, ModelError> {
        match *self {}
    }
}
