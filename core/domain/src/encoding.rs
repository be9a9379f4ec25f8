//! Helpers for writing events, rows and views.

/// Whether a value is empty, zero or false. Records and views name this in `skip_serializing_if` to
/// leave such values out.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Encodes a value as the log and the folds store it.
///
/// # Panics
///
/// It panics if the value's `Serialize` fails, which that of Talon's own types never does.
pub fn to_cbor(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    ciborium::into_writer(value, &mut bytes).expect("Talon's own types encode into memory");
    bytes
}
