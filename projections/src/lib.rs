//! Read models. Each is a deterministic fold over the log, and every surface shows the same one.

pub mod catalog;
pub mod cost;
pub mod effective;
pub mod evidence;
pub mod fleet;
mod listing;
pub mod operation;
mod page;
pub mod session;
pub mod tail;

pub use listing::{Scope, Selection};
pub use page::{Cursor, Order, Page};
use talon_engine::Hosted;

pub const FOLDS: &[Hosted] = &[
    Hosted::of::<session::Sessions>(),
    Hosted::of::<operation::Operations>(),
    Hosted::of::<evidence::Index>(),
    Hosted::of::<cost::Costs>(),
    Hosted::of::<fleet::Fleet>(),
];

/// Plain data that is stored as a row or sent as JSON. A field marked `#[optional]` is left out
/// when it is empty, zero or false.
macro_rules! views {
    ($($(#[$meta:meta])* struct $name:ident { $($fields:tt)* })*) => {$(
        $crate::views!(@struct [$(#[$meta])*] $name [] $($fields)*);
    )*};
    (@struct $meta:tt $name:ident [$($done:tt)*]
        $(#[doc = $doc:literal])* #[optional] $field:ident: $kind:ty, $($rest:tt)*) => {
        $crate::views!(@struct $meta $name [$($done)*
            $(#[doc = $doc])*
            #[serde(default, skip_serializing_if = "talon_domain::is_default")]
            pub $field: $kind,
        ] $($rest)*);
    };
    (@struct $meta:tt $name:ident [$($done:tt)*]
        $(#[doc = $doc:literal])* $field:ident: $kind:ty, $($rest:tt)*) => {
        $crate::views!(@struct $meta $name [$($done)* $(#[doc = $doc])* pub $field: $kind,] $($rest)*);
    };
    (@struct [$($meta:tt)*] $name:ident [$($done:tt)*]) => {
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $($meta)*
        pub struct $name { $($done)* }
    };
}
pub(crate) use views;
