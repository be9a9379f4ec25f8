//! One open session with an MCP server: opening it, listing its tools, and sending a call once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ErrorCode, ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService,
};
use rmcp::{ErrorData, Peer, RoleClient, ServiceError};
use talon_config::Program;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::handler::{ChangeNotices, Handler};
pub(crate) use super::http::NotDelivered;
use super::http::{HttpAccess, SessionClient, why_unavailable};
use super::listing::ToolList;
use super::program::{self, SecretVariables, Started};
use super::unavailable::McpUnavailable;
use super::upstream::Upstream;
use crate::destinations::service::SentSecrets;

const PAGES_MAX: usize = 32;
/// A server gets this long to hear that its session has ended.
const FAREWELL: Duration = Duration::from_secs(2);
/// A program that has failed gets this long to say why.
const LAST_WORDS: Duration = Duration::from_millis(200);
const LISTEN_AGAIN_AFTER: Duration = Duration::from_secs(10);

/// An upstream's endpoint, with the secrets that it takes now.
#[derive(Clone)]
pub(super) enum Access<'a> {
    Http { url: &'a str, access: Box<HttpAccess> },
    Program { program: &'a Program, secrets: SecretVariables },
}

impl Access<'_> {
    pub(super) fn secrets(&self) -> SentSecrets {
        match self {
            Self::Http { access, .. } => SentSecrets::of(access.credential.as_ref()),
            Self::Program { secrets, .. } => {
                SentSecrets(secrets.0.iter().map(|(_, value)| value.clone()).collect())
            }
        }
    }
}

/// What all sessions share.
#[derive(Default)]
pub(super) struct Opener {
    pub(super) notices: Arc<ChangeNotices>,
    /// This ends every session.
    pub(super) closing: CancellationToken,
    /// These tasks own the connections and the processes.
    pub(super) tasks: TaskTracker,
}

enum Carrier {
    Http(SessionClient),
    /// The program was started with these.
    Program(SecretVariables),
}

/// The session ends when this is dropped.
pub(super) struct Session {
    server: Peer<RoleClient>,
    carrier: Carrier,
    refused_inputs: Arc<AtomicU64>,
    calls_begun: AtomicU64,
    calls_ended: AtomicU64,
    _end_on_drop: DropGuard,
}

/// A session whose server has answered.
struct Connected {
    service: RunningService<RoleClient, Handler>,
    carrier: Carrier,
    end_on_drop: DropGuard,
}

/// What has come of sending a call.
pub(crate) enum Delivery {
    Answered {
        answer: Box<Result<CallToolResponse, ErrorData>>,
        /// The server asked for input during this very call, and was refused.
        was_refused_input: bool,
    },
    NotDelivered(NotDelivered),
    AnswerTooLarge,
    /// It may have arrived, and has no whole answer.
    Lost,
}

impl Opener {
    pub(super) async fn open(
        &self,
        upstream: &Upstream,
        access: Access<'_>,
    ) -> Result<Session, McpUnavailable> {
        if self.closing.is_cancelled() {
            return Err(McpUnavailable::Unusable("Talon is shutting down"));
        }
        let handler = Handler {
            upstream: upstream.clone(),
            notices: self.notices.clone(),
            refused_inputs: Arc::default(),
        };
        let sent_secrets = access.secrets();
        let Connected { service, carrier, end_on_drop } = match access {
            Access::Http { url, access } => self.connect(handler.clone(), url, *access).await?,
            Access::Program { program, secrets } => {
                let started = self.start_in_either_era(&handler, program, secrets).await;
                started.map_err(|output| McpUnavailable::ProgramFailed {
                    output: program::without_private_words(&sent_secrets.mask_in(&output), program),
                })?
            }
        };
        let server = service.peer().clone();
        // A listing is checked before each call, so it must be the server's word of this moment.
        server.set_response_cache_config(ClientCacheConfig::disabled()).await;
        self.tasks.spawn(keep_open(service, end_on_drop.token().clone()));
        Ok(Session {
            server,
            carrier,
            refused_inputs: handler.refused_inputs,
            calls_begun: AtomicU64::new(0),
            calls_ended: AtomicU64::new(0),
            _end_on_drop: end_on_drop,
        })
    }

    async fn connect(
        &self,
        handler: Handler,
        url: &str,
        access: HttpAccess,
    ) -> Result<Connected, McpUnavailable> {
        let client = SessionClient::new(access);
        let service = handler.serve_with_lifecycle(client.transport(url), either_era()).await;
        Ok(Connected {
            service: service.map_err(|error| why_not_opened(&error))?,
            carrier: Carrier::Http(client),
            end_on_drop: self.closing.child_token().drop_guard(),
        })
    }

    /// Some older programs exit at any first message but `initialize`. An error is the program's output.
    async fn start_in_either_era(
        &self,
        handler: &Handler,
        program: &Program,
        secrets: SecretVariables,
    ) -> Result<Connected, String> {
        match self.start(handler.clone(), program, secrets.clone(), either_era()).await {
            Ok(connected) => Ok(connected),
            Err(output) if self.closing.is_cancelled() => Err(output),
            Err(_) => {
                self.start(handler.clone(), program, secrets, ClientLifecycleMode::Initialize).await
            }
        }
    }

    async fn start(
        &self,
        handler: Handler,
        program: &Program,
        secrets: SecretVariables,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Connected, String> {
        let Started { transport, process, output } = program::start(program, &secrets)
            .map_err(|error| format!("cannot run {}: {error}", program.path.display()))?;
        let ended = self.closing.child_token();
        self.tasks.spawn(process.run_until(ended.clone().cancelled_owned()));
        let end_on_drop = ended.drop_guard();
        let Ok(service) = handler.serve_with_lifecycle(transport, lifecycle).await else {
            tokio::time::sleep(LAST_WORDS).await;
            return Err(output.whole_lines());
        };
        Ok(Connected { service, carrier: Carrier::Program(secrets), end_on_drop })
    }
}

fn either_era() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    }
}

fn why_not_opened(error: &ClientInitializeError) -> McpUnavailable {
    let known = match error {
        _ if error.is_authorization_required() => Some(McpUnavailable::CredentialRefused),
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
            return why_not_opened(fallback);
        }
        ClientInitializeError::TransportError { error, .. } => why_unavailable(error),
        _ => None,
    };
    known.unwrap_or(McpUnavailable::Unusable(
        "its server cannot be reached, or does not speak MCP there",
    ))
}

async fn keep_open(mut service: RunningService<RoleClient, Handler>, ended: CancellationToken) {
    ended.run_until_cancelled(listen_for_changes(&service)).await;
    ended.cancelled().await;
    // A server that does not hear of the end forgets the session by itself.
    service.close_with_timeout(FAREWELL).await.ok();
}

/// From MCP's revision of 2026-07-28, a server sends notices only to a client that subscribes to them.
async fn listen_for_changes(service: &RunningService<RoleClient, Handler>) {
    let Some(server) = service.peer_info() else { return };
    let sends_notices = server.capabilities.tools.as_ref().and_then(|tools| tools.list_changed);
    if sends_notices != Some(true)
        || server.protocol_version <= ProtocolVersion::LATEST_WITH_INITIALIZE
    {
        return;
    }
    let Handler { notices, upstream, .. } = service.service();
    loop {
        let wanted = SubscriptionFilter::builder().tools_list_changed().build();
        if let Ok(mut subscription) = service.listen(wanted).await {
            while let Ok(Some(_)) = subscription.next().await {
                notices.add(upstream);
            }
        }
        tokio::time::sleep(LISTEN_AGAIN_AFTER).await;
    }
}

/// Counts a call as ended when it is dropped, which a timeout does too.
struct CallInFlight<'a>(&'a Session);

impl Drop for CallInFlight<'_> {
    fn drop(&mut self) {
        self.0.calls_ended.fetch_add(1, Ordering::SeqCst);
    }
}

impl Session {
    pub(super) fn is_closed(&self) -> bool {
        self.server.is_transport_closed()
    }

    /// Has a session over HTTP send its next requests with this credential.
    pub(super) fn renew_credential(&self, access: &Access<'_>) {
        if let (Carrier::Http(client), Access::Http { access, .. }) = (&self.carrier, access) {
            client.renew(HttpAccess::clone(access));
        }
    }

    /// Whether it is a program that was started with other secrets than these.
    pub(super) fn needs_a_restart_for(&self, access: &Access<'_>) -> bool {
        match (&self.carrier, access) {
            (Carrier::Program(started_with), Access::Program { secrets, .. }) => {
                !started_with.are_the_same_as(secrets)
            }
            _ => false,
        }
    }

    pub(super) async fn list_tools(&self) -> Result<ToolList, McpUnavailable> {
        let known = match self.server.list_all_tools_with_max_pages(PAGES_MAX).await {
            Ok(listed) => return Ok(ToolList::new(listed.items)),
            Err(error) if error.is_authorization_required() => {
                Some(McpUnavailable::CredentialRefused)
            }
            Err(ServiceError::TransportSend(error)) => why_unavailable(&error),
            // Over HTTP, another error may be the server's way to say that it has forgotten the session.
            Err(ServiceError::McpError(error))
                if error.code == ErrorCode::INTERNAL_ERROR
                    || matches!(self.carrier, Carrier::Program(_)) =>
            {
                Some(McpUnavailable::ListingFailed)
            }
            Err(_) => None,
        };
        Err(known.unwrap_or(McpUnavailable::Unusable("its server does not list its tools")))
    }

    pub(super) async fn call_once(&self, call: CallToolRequestParams) -> Delivery {
        let ended_before = self.calls_ended.load(Ordering::SeqCst);
        self.calls_begun.fetch_add(1, Ordering::SeqCst);
        let _in_flight = CallInFlight(self);
        let refused_before = self.refused_inputs.load(Ordering::SeqCst);

        let answer = match self.server.call_tool_once(call).await {
            Ok(response) => Ok(response),
            Err(ServiceError::McpError(error)) => Err(error),
            Err(ServiceError::TransportSend(error)) => {
                return NotDelivered::in_error(&error)
                    .cloned()
                    .map_or(Delivery::Lost, Delivery::NotDelivered);
            }
            Err(ServiceError::ResponseTooLarge { .. }) => return Delivery::AnswerTooLarge,
            Err(_) => return Delivery::Lost,
        };
        // A request for input does not say which call it belongs to, unless there was only one.
        let was_alone = self.calls_begun.load(Ordering::SeqCst) == ended_before + 1;
        let was_refused_input =
            was_alone && self.refused_inputs.load(Ordering::SeqCst) > refused_before;
        Delivery::Answered { answer: Box::new(answer), was_refused_input }
    }
}
