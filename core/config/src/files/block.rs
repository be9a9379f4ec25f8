//! Declares the blocks of keys that the files are made of.

/// A block of keys, all optional.
macro_rules! blocks {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$note:meta])* $key:ident: $kind:ty,)* })*) => {$(
        #[derive(Debug, Default, serde::Deserialize, schemars::JsonSchema)]
        $(#[$doc])*
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct $name {
            $($(#[$note])* pub(crate) $key: $kind,)*
        }
    )*};
}
pub(super) use blocks;
