//! Builds the services, from the bottom up. Each is handed the ones that it needs, and can reach no other.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::background::Background;
use super::open::{Keys, OpenLog, Startup, open_log};
use super::services::Talon;
use crate::access::service::Access;
use crate::actions::dispatch::Dispatcher;
use crate::actions::service::Actions;
use crate::admission::descriptors::Descriptors;
use crate::admission::service::Admission;
use crate::audit::service::{Audit, KeyFiles};
use crate::calls::decider::Decider;
use crate::calls::service::Calls;
use crate::calls::settlement::Settlements;
use crate::destinations::service::Destinations;
use crate::error::Fault;
use crate::health::disk::Disk;
use crate::health::service::Health;
use crate::ledger::sealing::Sealer;
use crate::policy::live::LivePolicy;
use crate::policy::pins::Pins;
use crate::policy::publisher::Publisher;
use crate::policy::service::Policies;
use crate::refusals::service::Refusals;
use crate::runs::driver::Driver;
use crate::runs::schedule::Scheduler;
use crate::runs::service::Runs;
use crate::secrets::Secrets;
use crate::storage::contents::Contents;
use crate::storage::mode::Mode;
use crate::support::blocking;
use crate::support::http::Clients;
use crate::support::metrics::Metrics;
use crate::upkeep::deadlines::Deadlines;
use crate::upkeep::eraser::Eraser;
use crate::views::Views;
use crate::webhooks::service::Webhooks;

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

    // The log, and what is kept beside it.
    let metrics = Arc::new(Metrics::default());
    let for_the_engine = metrics.clone();
    let OpenLog { dir, keys, ledger, leadership, rollout } =
        blocking(move || open_log(startup, &for_the_engine)).await?;
    let Keys { operator_key, keyring, admin_key } = keys;
    let contents = Contents::new(&dir, keyring.clone());
    let sealer = Arc::new(Sealer::new(ledger.clone()));
    let eraser = Arc::new(Eraser::new(ledger.clone(), contents.clone()));
    let secrets = Arc::new(Secrets::new(ledger.clone(), &dir, keyring.clone()));

    // Policy, which asks MCP servers for their schemas.
    let once_only = Arc::new(Clients::once_only());
    let destinations = Arc::new(Destinations::new(once_only.clone(), secrets.clone()));
    let publisher = Publisher::new(ledger.clone(), keyring.clone(), dir.clone(), sources, mode);
    let live = Arc::new(LivePolicy::start(publisher, rollout).await?);
    let pins = Arc::new(Pins::new(live.clone(), destinations.clone()));
    let policy = Policies::start(live.clone(), pins.clone(), ledger.clone()).await?;
    let disk = Arc::new(Disk::new(dir.path().into(), ledger.clone(), live.clone()));

    // What every request passes first.
    let admission = Arc::new(Admission::new(Descriptors::of_this_process()));
    let refusals = Arc::new(Refusals::new(ledger.clone(), metrics.clone()));
    let access = Arc::new(Access::new(
        ledger.clone(),
        live.clone(),
        refusals.clone(),
        keyring.clone(),
        admin_key,
    ));

    // The agents' work.
    let stopping = CancellationToken::new();
    let settlements = Arc::new(Settlements::new(ledger.clone(), live.clone()));
    let calls = Arc::new(Calls {
        ledger: ledger.clone(),
        policy: live.clone(),
        access: access.clone(),
        admission: admission.clone(),
        refusals: refusals.clone(),
        secrets: secrets.clone(),
        metrics: metrics.clone(),
        decider: Decider::new(
            ledger.clone(),
            live.clone(),
            refusals.clone(),
            keyring.clone(),
            metrics.clone(),
        ),
        settlements: settlements.clone(),
        stopping: stopping.clone(),
    });
    let actions = Arc::new(Actions {
        ledger: ledger.clone(),
        sealer: sealer.clone(),
        policy: live.clone(),
        admission: admission.clone(),
        refusals: refusals.clone(),
        contents: contents.clone(),
        dispatcher: Dispatcher::new(destinations, pins, keyring.clone()),
        attempts: TaskTracker::new(),
    });
    let runs = Runs {
        ledger: ledger.clone(),
        sealer: sealer.clone(),
        policy: live.clone(),
        admission: admission.clone(),
        refusals: refusals.clone(),
        contents: contents.clone(),
    };
    let driver = Driver::new(
        ledger.clone(),
        live.clone(),
        admission.clone(),
        contents.clone(),
        calls.clone(),
        actions.clone(),
    );

    // The operator's and the auditor's.
    let erasure_grace = dir.files().grace();
    let audit = Arc::new(Audit {
        ledger: ledger.clone(),
        policy: live.clone(),
        secrets: secrets.clone(),
        eraser: eraser.clone(),
        disk: disk.clone(),
        dir,
        contents,
        keyring,
        operator_key,
        key_files,
        rotating: Default::default(),
    });
    let views = Views::new(ledger.clone(), admission.clone());
    let health = Health {
        ledger: ledger.clone(),
        policy: live.clone(),
        secrets: secrets.clone(),
        admission: admission.clone(),
        disk: disk.clone(),
        metrics,
    };

    let background = Background {
        scheduler: Arc::new(Scheduler::new(ledger.clone(), driver, stopping.clone())),
        deadlines: Deadlines::new(ledger.clone(), eraser.clone()),
        webhooks: Arc::new(Webhooks::new(ledger.clone(), live.clone(), secrets.clone(), once_only)),
        secrets: secrets.clone(),
        policy: live,
        leadership,
        stopping,
        disk,
        refusals,
        sealer,
        settlements,
        eraser,
        erasure_grace,
    };
    Ok(Talon {
        access,
        admission,
        calls,
        actions,
        runs,
        policy,
        secrets,
        audit,
        views,
        health,
        background,
        ledger,
    })
}
