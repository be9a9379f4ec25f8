//! The model as callers see it, in a build with or without the runtime.

use std::fmt;
use std::path::Path;

#[cfg(feature = "full")]
use crate::full::Runtime;
#[cfg(not(feature = "full"))]
use crate::stub::Runtime;
use crate::{Entity, ModelError};

/// A file in a model's repository.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ModelFile {
    pub name: &'static str,
    /// Whether every model has this file. A downloader passes over a missing one that is not.
    pub is_required: bool,
}

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const VOCABULARY: &str = "vocab.txt";
pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";

/// The files to fetch from a model's repository. A model needs `tokenizer.json` or `vocab.txt`.
pub const FILES: &[ModelFile] = &[
    ModelFile { name: CONFIG, is_required: true },
    ModelFile { name: WEIGHTS, is_required: true },
    ModelFile { name: TOKENIZER, is_required: false },
    ModelFile { name: VOCABULARY, is_required: false },
    ModelFile { name: TOKENIZER_CONFIG, is_required: false },
];

/// A loaded model. It computes in a pool of its own, with half as many threads as there are cores.
pub struct Model(Runtime);

impl Model {
    /// Reads the model in this folder, and tries it on one text.
    pub fn load(folder: &Path) -> Result<Self, ModelError> {
        Runtime::load(folder).map(Self)
    }

    /// Sixteen hex digits of a BLAKE3 digest over the files that decide the model's results.
    pub fn version(&self) -> &str {
        self.0.version()
    }

    /// Returns the entities of each text, in order and without overlaps. Blocks until it is done.
    ///
    /// A text may have any length, and its result does not depend on the other texts.
    pub fn find(&self, texts: &[&str]) -> Result<Vec<Vec<Entity>>, ModelError> {
        self.0.find(texts)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Model").field(&self.version()).finish()
    }
}
