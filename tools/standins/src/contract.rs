//! What OpenShell's contract asks of every hook alike.

use std::time::Duration;

use prost::Message;
use talon_proto::{
    HttpBodyLimits, HttpBodyMode, HttpBodyModeUnavailable, HttpBodyUnavailableReason as Reason,
    MiddlewareDiagnostics, http_inspect,
};

/// The largest gRPC message that a supervisor reads.
pub(crate) const MESSAGE_BYTES_MAX: usize = 4_493_376;

/// Whether a result may give this as its reason code. It may be empty.
pub(crate) fn is_reason_code(code: &str) -> bool {
    let in_code = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    code.len() <= 64
        && code.bytes().next().is_none_or(|first| first.is_ascii_lowercase())
        && code.bytes().all(in_code)
}

/// Returns the code of the first bound that a result's diagnostics break.
pub(crate) fn diagnostics_failure(diagnostics: &MiddlewareDiagnostics) -> Option<&'static str> {
    let MiddlewareDiagnostics { reason, reason_code, findings, metadata } = diagnostics;
    let metadata_bytes: usize = metadata.iter().map(|(key, value)| key.len() + value.len()).sum();
    let findings_fit =
        findings.len() <= 32 && findings.iter().all(|finding| finding.encoded_len() <= 4096);
    let rules = [
        (is_reason_code(reason_code), "response_reason_code_invalid"),
        (reason.len() <= 4096, "response_reason_over_capacity"),
        (findings_fit, "response_findings_over_capacity"),
        (metadata.len() <= 64 && metadata_bytes <= 32_768, "response_metadata_over_capacity"),
    ];
    rules.into_iter().find(|(holds, _)| !holds).map(|(_, failure)| failure)
}

/// The ways in which the second version's hooks offer to show one body.
pub(crate) struct BodyOffer {
    limit_bytes: u64,
    /// Why the body is not shown whole, if it is not. Most reasons rule out duplex mode too.
    reason: Option<Reason>,
}

impl BodyOffer {
    const MODES: [HttpBodyMode; 2] = [HttpBodyMode::WholeBody, HttpBodyMode::Duplex];

    pub(crate) fn new(limit_bytes: u64, reason: Option<Reason>) -> Self {
        Self { limit_bytes, reason }
    }

    fn reason_against(&self, mode: HttpBodyMode) -> Option<Reason> {
        match (self.reason?, mode) {
            (Reason::OverLimit | Reason::OpenEnded, HttpBodyMode::Duplex) => None,
            (reason, _) => Some(reason),
        }
    }

    fn has(&self, mode: HttpBodyMode) -> bool {
        self.reason_against(mode).is_none()
    }

    pub(crate) fn permitted(&self) -> Vec<i32> {
        Self::MODES.into_iter().filter(|mode| self.has(*mode)).map(i32::from).collect()
    }

    pub(crate) fn unavailable(&self) -> Vec<HttpBodyModeUnavailable> {
        let explained = |mode: HttpBodyMode| {
            let reason = self.reason_against(mode)?;
            Some(HttpBodyModeUnavailable { mode: mode.into(), reason: reason.into() })
        };
        Self::MODES.into_iter().filter_map(explained).collect()
    }

    pub(crate) fn limits(&self) -> HttpBodyLimits {
        let mut limits = HttpBodyLimits::default();
        if self.has(HttpBodyMode::WholeBody) {
            limits.max_whole_body_bytes = self.limit_bytes;
        }
        if self.has(HttpBodyMode::Duplex) {
            limits.max_chunk_bytes = self.limit_bytes.min(64 * 1024);
            limits.idle_timeout = Duration::from_secs(30).try_into().ok();
        }
        limits
    }

    /// Whether a stage may choose this.
    pub(crate) fn allows(&self, mode: &http_inspect::Mode) -> bool {
        match mode {
            http_inspect::Mode::WholeBody(whole) => {
                (1..=self.limits().max_whole_body_bytes).contains(&whole.max_body_bytes)
            }
            http_inspect::Mode::Duplex(_) => self.has(HttpBodyMode::Duplex),
        }
    }
}

/// Makes a gRPC request that carries the supervisor's token, if there is one.
pub(crate) fn with_token<T>(message: T, token: Option<&str>) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    if let Some(value) = token.and_then(|token| format!("Bearer {token}").parse().ok()) {
        request.metadata_mut().insert("authorization", value);
    }
    request
}
