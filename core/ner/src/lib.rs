//! Finds names of people and places with a Hugging Face token-classification model.
//!
//! The model runs in this process, on the CPU. The crate is synchronous, reads only the model's
//! folder, and never uses the network. No error quotes a text.
//!
//! The runtime needs the cargo feature `full`. A build without it has the same API, and
//! [`Model::load`] answers with [`ModelError::NotInThisBuild`].

mod entity;
mod error;
#[cfg(feature = "full")]
mod full;
mod model;
mod pieces;
#[cfg(not(feature = "full"))]
mod stub;

pub use entity::{Entity, Kind};
pub use error::ModelError;
pub use model::{FILES, Model, ModelFile};
pub use pieces::pieces;

/// Whether this build has the feature `full`, without which no model can be loaded.
pub const IS_FULL_BUILD: bool = cfg!(feature = "full");
