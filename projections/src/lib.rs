//! Read models. Each is a deterministic fold over the log, and every surface shows the same one.

pub mod catalog;
mod compat;
pub mod cost;
pub mod effective;
pub mod evidence;
pub mod export;
pub mod fleet;
mod listing;
pub mod operation;
mod page;
pub mod run;
pub mod session;
pub mod tail;
pub mod trend;
mod until;
pub mod what_if;

pub use listing::{Scope, Selection};
pub use page::{Cursor, Order, Page};
use talon_engine::Hosted;
pub use until::Until;

pub const FOLDS: &[Hosted] = &[
    Hosted::of::<session::Sessions>(),
    Hosted::of::<operation::Operations>(),
    Hosted::of::<evidence::Index>(),
    Hosted::of::<cost::Costs>(),
    Hosted::of::<fleet::Fleet>(),
];

/// Whether it takes no room, looks like a space or turns text around.
pub fn is_hidden(it: char) -> bool {
    // Letters and a symbol that are drawn as nothing.
    let is_blank = matches!(it, '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}');
    is_blank || it.is_control() || (!it.is_ascii() && it.escape_debug().len() > 1)
}

/// For a value that someone approves: whatever is hidden is spelled out.
pub fn visible(text: &str) -> String {
    let show = |it: char| {
        if is_hidden(it) { it.escape_unicode().to_string() } else { it.to_string() }
    };
    text.chars().map(show).collect()
}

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
