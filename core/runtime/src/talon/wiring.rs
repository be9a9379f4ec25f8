//! Builds the services, from the bottom up. Each is handed the ones that it needs, and can reach no other.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::background::Background;
use super::open::{InstallationKeys, OpenLog, Startup, open_log};
use super::services::Talon;
use crate::access::service::Access;
use crate::actions::dispatch::Dispatcher;
use crate::actions::service::Actions;
use crate::admission::descriptors::Descriptors;
use crate::admission::service::Admission;
use crate::audit::service::{Audit, KeyFiles};
use crate::calls::service::Calls;
use crate::calls::settlement::Settlements;
use crate::destinations::mcp::pool::McpSessions;
use crate::destinations::service::Destinations;
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::health::disk::Disk;
use crate::health::service::Health;
use crate::interception::Interceptions;
use crate::ledger::sealing::Sealer;
use crate::people::names::Names;
use crate::policy::live::LivePolicy;
use crate::policy::pins::service::Pins;
use crate::policy::publisher::Publisher;
use crate::policy::service::Policies;
use crate::refusals::service::Refusals;
use crate::runs::driver::Driver;
use crate::runs::schedule::Scheduler;
use crate::runs::service::Runs;
use crate::secrets::Secrets;
use crate::storage::contents::Contents;
use crate::storage::mode::Mode;
use crate::storage::pseudonyms::PseudonymStore;
use crate::support::blocking;
use crate::support::metrics::Metrics;
use crate::upkeep::clock::ClockWatch;
use crate::upkeep::deadlines::Deadlines;
use crate::upkeep::eraser::Eraser;
use crate::views::Views;
use crate::webhooks::service::Webhooks;
use crate::witnesses::service::Witnesses;

impl Talon {
    /// Opens an installation, and refuses one whose log is damaged.
    ///
    /// It loads the configuration files. If they are broken, the last good generation stays in force, and a
    /// server that has none fails. What the last process left open is settled before this returns.
    pub async fn start(startup: Startup) -> Result<Arc<Self>, Fault> {
        let mode = startup.mode;
        let talon = wire(startup).await?;
        if mode != Mode::Read {
            talon.settle_what_was_left_open().await?;
        }
        Ok(Arc::new(talon))
    }

    async fn settle_what_was_left_open(&self) -> Result<(), Fault> {
        self.audit.settle_interrupted().await?;
        // A command on a log that has never had a policy has nothing open.
        let Ok(active) = self.policy.active() else { return Ok(()) };
        // On a shared log, what is open may be another node's. The leader settles it once it is overdue.
        if !self.ledger.peers().may_exist() {
            self.actions.settle_interrupted().await?;
            self.background.settlements.settle_interrupted().await?;
        }
        self.ledger.lapse_stale_approvals(active.generation.clone()).await
    }
}

async fn wire(startup: Startup) -> Result<Talon, Fault> {
    let sources = startup.sources.clone();
    let mode = startup.mode;
    let key_files = KeyFiles {
        signing: startup.installation.signing_key.is_none(),
        secrets: startup.installation.secrets_key.is_none(),
    };

    let metrics = Arc::new(Metrics::default());
    let for_the_engine = metrics.clone();
    let OpenLog { dir, keys, ledger, leadership, rollout } =
        blocking(move || open_log(startup, &for_the_engine)).await?;
    let InstallationKeys { operator_key, keyring, admin_key } = keys;
    let publisher = Publisher::new(ledger.clone(), keyring.clone(), dir.clone(), sources, mode);
    let foundation = &Foundation {
        policy: Arc::new(LivePolicy::start(publisher, rollout).await?),
        sealer: Arc::new(Sealer::new(ledger.clone())),
        secrets: Arc::new(Secrets::new(ledger.clone(), &dir, keyring.clone())),
        admission: Arc::new(Admission::new(Descriptors::of_this_process())),
        refusals: Arc::new(Refusals::new(ledger.clone(), metrics.clone())),
        contents: Contents::new(&dir, keyring.clone()),
        pseudonyms: PseudonymStore::new(&dir, keyring.clone()),
        names: Arc::new(Names::new(ledger.clone(), &dir, &keyring)),
        ledger: ledger.clone(),
        keyring,
        metrics,
    };

    // The files are loaded here, and their MCP servers are asked for their schemas.
    let destinations =
        Arc::new(Destinations::new(foundation.policy.clone(), foundation.secrets.clone()));
    let sessions = Arc::new(McpSessions::new(destinations.clone()));
    let pins = Arc::new(Pins::new(foundation.policy.clone(), sessions.clone()));
    let policy = Policies::start(foundation.policy.clone(), pins.clone(), ledger.clone()).await?;
    let disk = Arc::new(Disk::new(dir.path().into(), ledger.clone(), foundation.policy.clone()));

    let stopping = CancellationToken::new();
    let access = Arc::new(Access::new(foundation, admin_key));
    let settlements = Arc::new(Settlements::new(foundation));
    let calls =
        Arc::new(Calls::new(foundation, access.clone(), settlements.clone(), stopping.clone()));
    let dispatcher = Dispatcher::new(foundation, destinations, sessions, pins);
    let actions = Arc::new(Actions::new(foundation, dispatcher));
    let driver = Driver::new(foundation, calls.clone(), actions.clone());
    let clock = Arc::new(ClockWatch::new(foundation));
    let eraser = Arc::new(Eraser::new(foundation, clock.clone()));
    let witnesses = Arc::new(Witnesses::new(foundation, dir.clone()));
    let erasure_grace = dir.files().grace();
    let audit = Audit::new(
        foundation,
        dir,
        operator_key,
        key_files,
        eraser.clone(),
        disk.clone(),
        witnesses.clone(),
    );
    let audit = Arc::new(audit);

    let background = Background {
        scheduler: Arc::new(Scheduler::new(ledger.clone(), driver, stopping.clone())),
        deadlines: Deadlines::new(ledger.clone(), eraser.clone(), clock),
        webhooks: Arc::new(Webhooks::new(foundation)),
        secrets: foundation.secrets.clone(),
        names: foundation.names.clone(),
        access: access.clone(),
        policy: foundation.policy.clone(),
        refusals: foundation.refusals.clone(),
        sealer: foundation.sealer.clone(),
        disk: disk.clone(),
        audit: audit.clone(),
        awaited_replies: calls.awaited_replies.clone(),
        erasure_grace,
        eraser,
        witnesses,
        leadership,
        stopping,
        settlements,
    };
    Ok(Talon {
        audit,
        health: Health::new(foundation, disk),
        interceptions: Interceptions::new(foundation, access.clone()),
        runs: Runs::new(foundation),
        views: Views::new(foundation),
        admission: foundation.admission.clone(),
        secrets: foundation.secrets.clone(),
        access,
        calls,
        actions,
        policy,
        background,
        ledger,
    })
}
