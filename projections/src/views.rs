//! The macro that declares the structs which this crate shows.

/// Declares plain data that is stored as a row or sent as JSON. Every struct and field is public. A
/// field marked `#[optional]` is left out when it is empty, zero or false.
///
/// The doc comments inside it are published: they become the descriptions in `schema/`.
macro_rules! views {
    ($($(#[$meta:meta])* struct $name:ident { $($fields:tt)* })*) => {$(
        $crate::views::views!(@struct [$(#[$meta])*] $name [] $($fields)*);
    )*};
    (@struct $meta:tt $name:ident [$($done:tt)*]
        $(#[doc = $doc:literal])* #[optional] $field:ident: $kind:ty, $($rest:tt)*) => {
        $crate::views::views!(@struct $meta $name [$($done)*
            $(#[doc = $doc])*
            #[serde(default, skip_serializing_if = "talon_domain::encoding::is_default")]
            pub $field: $kind,
        ] $($rest)*);
    };
    (@struct $meta:tt $name:ident [$($done:tt)*]
        $(#[doc = $doc:literal])* $field:ident: $kind:ty, $($rest:tt)*) => {
        $crate::views::views!(@struct $meta $name [$($done)* $(#[doc = $doc])* pub $field: $kind,] $($rest)*);
    };
    (@struct [$($meta:tt)*] $name:ident [$($done:tt)*]) => {
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $($meta)*
        pub struct $name { $($done)* }
    };
}

pub(crate) use views;
