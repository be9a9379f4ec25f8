//! How a try at a call can end, and what can keep its reply from being read.

use crate::choices::choices;

choices! {
    /// How one try at a call ended, as far as Talon saw.
    Ending {
        #[default]
        Completed = "completed",
        /// An error status, or an error inside a stream.
        ProviderError = "provider_error",
        /// No connection was made.
        NotSent = "not_sent",
        TimedOut = "timeout",
        ConnectionLost = "connection_lost",
        /// The caller had gone before anything was sent.
        Withdrawn = "withdrawn",
        CallerLeft = "client_disconnected",
        /// Talon stopped the reply.
        Stopped = "stopped",
        /// Talon itself stopped or crashed.
        Interrupted = "interrupted",
        /// No response was shown to Talon within `settlement_timeout`.
        Overdue = "no_response",
    }
    /// Why no connection to a provider or a destination was made.
    ConnectFailure {
        /// The connection failed in none of the ways below.
        #[default]
        Other = "other",
        /// The host's name could not be resolved.
        Dns = "dns",
        Refused = "refused",
        /// The network has no route to the host.
        Unreachable = "unreachable",
        TimedOut = "timeout",
        /// The egress proxy could not be reached, or would not connect to the host.
        Proxy = "proxy",
        /// The host's certificate is not trusted, has expired or names another host.
        Certificate = "certificate",
        /// The TLS handshake failed for another reason.
        Tls = "tls",
        /// The cloud's credentials could not be had, so no connection was tried.
        Credentials = "credentials",
    }
    /// Why a reply cannot be inspected.
    ReplyFault {
        #[default]
        Malformed = "malformed",
        Compressed = "compressed",
        TooLarge = "too_large",
        /// OpenShell offers its head alone.
        BodyNotOffered = "body_not_offered",
        /// The agent's share of memory or of inspection was used up for too long.
        NoRoom = "no_room",
        /// Bytes followed a stream's last event.
        AfterLastEvent = "after_last_event",
        /// It is a range of a file's bytes.
        PartOfAFile = "part_of_a_file",
        /// Too many pages of a list in a row had only other agents' entries.
        NoOwnEntries = "no_own_entries",
        /// A model or a scanner did not read all of it.
        DetectorFailed = "scanner_unavailable",
        /// An MCP server has marked it `no-transform`, so OpenShell offers its head alone.
        NoTransform = "no_transform",
    }
}

impl Ending {
    /// The word for a failure that ended this way, with this HTTP status. Evidence holds it, so it can
    /// never change.
    pub fn error_class(self, status: Option<u16>) -> String {
        match (self, status) {
            (Self::ProviderError, Some(429)) => "rate_limited".into(),
            (Self::ProviderError, Some(status @ 300..)) => format!("upstream_{}xx", status / 100),
            _ => self.to_string(),
        }
    }
}
