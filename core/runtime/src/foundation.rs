//! The parts that most services are built from.

use std::sync::Arc;

use crate::admission::service::Admission;
use crate::ledger::sealing::Sealer;
use crate::ledger::service::Ledger;
use crate::people::names::Names;
use crate::policy::live::LivePolicy;
use crate::refusals::service::Refusals;
use crate::secrets::Secrets;
use crate::storage::contents::Contents;
use crate::storage::keyring::Keyring;
use crate::storage::pseudonyms::PseudonymStore;
use crate::support::metrics::Metrics;

/// A service's constructor borrows this and takes the parts that it needs. No service keeps the whole, so
/// its fields say all that it can touch.
pub(crate) struct Foundation {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) sealer: Arc<Sealer>,
    pub(crate) policy: Arc<LivePolicy>,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) refusals: Arc<Refusals>,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) contents: Contents,
    pub(crate) pseudonyms: PseudonymStore,
    pub(crate) names: Arc<Names>,
    pub(crate) metrics: Arc<Metrics>,
}
