//! Talon's vocabulary and its decisions.

mod content;
mod names;

pub use content::*;
pub use names::*;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
