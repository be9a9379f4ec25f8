//! Helpers for writing events, rows and views.

/// For `skip_serializing_if`: records and views leave out what is empty, zero or false.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub fn to_cbor(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    ciborium::into_writer(value, &mut bytes).expect("Talon's own types encode into memory");
    bytes
}
