//! What OpenShell's contract asks of every hook alike.

/// The largest gRPC message that a supervisor reads.
pub(crate) const MESSAGE_BYTES_MAX: usize = 4_493_376;

/// Whether a result may give this as its reason code. It may be empty.
pub(crate) fn is_reason_code(code: &str) -> bool {
    let in_code = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    code.len() <= 64
        && code.bytes().next().is_none_or(|first| first.is_ascii_lowercase())
        && code.bytes().all(in_code)
}

/// Makes a gRPC request that carries the supervisor's token, if there is one.
pub(crate) fn with_token<T>(message: T, token: Option<&str>) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    if let Some(value) = token.and_then(|token| format!("Bearer {token}").parse().ok()) {
        request.metadata_mut().insert("authorization", value);
    }
    request
}
