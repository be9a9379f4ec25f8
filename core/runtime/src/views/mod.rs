//! The adapters' way to read the log and its folds. The queries themselves are in the projections.

mod settings;

use std::collections::BTreeSet;
use std::sync::Arc;

use talon_domain::access::Scope;
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{OpaqueId, OperationRef, PersonId, RunId, Seq};
use talon_domain::state::{Key, Row, Rows};
use talon_engine::{EngineError, FoldView, Reader, State};
use talon_log::CheckpointSigner;
use tokio::sync::broadcast;

use crate::admission::service::Admission;
use crate::admission::turns::Work;
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::service::Ledger;
use crate::people::names::{NameBook, Names};
use crate::permits::caller::CallerKind;
use crate::permits::rules::ReadPermit;
use crate::policy::live::LivePolicy;
use crate::requests::stand_in::{as_it_is, stand_in};
use crate::storage::keyring::Keyring;

/// The log at one moment, with what signs for it.
pub struct SignedView {
    pub reader: Reader,
    pub signer: CheckpointSigner,
}

/// The service for reading. No query of an adapter's runs on the writer.
pub struct Views {
    ledger: Arc<Ledger>,
    admission: Arc<Admission>,
    policy: Arc<LivePolicy>,
    keyring: Arc<Keyring>,
    names: Arc<Names>,
}

impl Views {
    pub(crate) fn new(foundation: &Foundation) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            admission: foundation.admission.clone(),
            policy: foundation.policy.clone(),
            keyring: foundation.keyring.clone(),
            names: foundation.names.clone(),
        }
    }

    /// The two forms in which the log can hold an id that a client sent: as it is, and as its stand-in.
    /// The one that a call would get now comes first. A change of policy can change which that is.
    pub fn stored_forms(&self, permit: &ReadPermit, id: String) -> [String; 2] {
        let stand_in = stand_in(&id, &self.keyring).to_string();
        // With no policy in force, no call is stored in either form.
        let is_replaced = self.policy.active().is_ok_and(|active| {
            let detectors = match &permit.scope().agent {
                Some(agent) => active.detectors(agent),
                None => &active.baseline,
            };
            as_it_is(&id, detectors).is_none()
        });
        if is_replaced { [stand_in, id] } else { [id, stand_in] }
    }

    /// Runs a query in the caller's turn, on a view that holds every answered event. The query is handed
    /// the permit's scope, and must keep to it.
    pub async fn read<T: Send + 'static>(
        &self,
        permit: &ReadPermit,
        query: impl FnOnce(&Reader, &Scope) -> Result<T, EngineError> + Send + 'static,
    ) -> Result<T, Fault> {
        let reader = self.ledger.view().await?;
        self.query_in_turn(permit, reader, query).await
    }

    /// Works as [`read`](Self::read), for a caller that follows the log. The view has the record `next`
    /// if the log does, but may lack later ones, so that followers can share it.
    pub async fn read_on<T: Send + 'static>(
        &self,
        permit: &ReadPermit,
        next: Seq,
        query: impl FnOnce(&Reader, &Scope) -> Result<T, EngineError> + Send + 'static,
    ) -> Result<T, Fault> {
        let reader = self.ledger.engine().read_through(next).await?;
        self.query_in_turn(permit, reader, query).await
    }

    async fn query_in_turn<T: Send + 'static>(
        &self,
        permit: &ReadPermit,
        reader: Reader,
        query: impl FnOnce(&Reader, &Scope) -> Result<T, EngineError> + Send + 'static,
    ) -> Result<T, Fault> {
        let scope = permit.scope().clone();
        let share = self.admission.share_of(permit.caller().party());
        Ok(share.in_turn(Work::Storage, move || query(&reader, &scope)).await??)
    }

    /// Reads the names behind opaque ids. The caller must have found the ids within the permit's scope.
    ///
    /// An agent gets none, since many people share its keys and what it reads can end up in a prompt.
    pub async fn names_of(
        &self,
        permit: &ReadPermit,
        ids: BTreeSet<OpaqueId>,
    ) -> Result<NameBook, Fault> {
        if ids.is_empty() || permit.caller().is_a(CallerKind::Agent) {
            return Ok(NameBook::default());
        }
        let names = self.names.clone();
        let share = self.admission.share_of(permit.caller().party());
        share.in_turn(Work::Storage, move || names.read(ids)).await?
    }

    /// Finds the people and end users with this name, in any letter case and in any tenant. The caller
    /// may show only those who have a record within the permit's scope. An agent gets none.
    pub async fn people_named(
        &self,
        permit: &ReadPermit,
        name: String,
    ) -> Result<Vec<PersonId>, Fault> {
        if permit.caller().is_a(CallerKind::Agent) {
            return Ok(Vec::new());
        }
        let names = self.names.clone();
        let share = self.admission.share_of(permit.caller().party());
        share.in_turn(Work::Storage, move || names.people_named(&name)).await?
    }

    /// Gives a view for an export, which is written at its reader's pace and so takes no turn. The export
    /// must keep to the permit's scope, and a signed one takes its view from the audit service instead.
    pub async fn for_export(&self, _: &ReadPermit) -> Result<SignedView, Fault> {
        let reader = self.ledger.view().await?;
        Ok(SignedView { reader, signer: self.ledger.engine().signer() })
    }

    /// The last record that this node has on disk.
    pub fn last_seq(&self) -> Seq {
        self.ledger.engine().durable_seq()
    }

    /// Waits until the log is longer than `seq`, or has stopped.
    pub async fn grown_past(&self, seq: Seq) {
        self.ledger.engine().grown_past(seq).await;
    }

    /// Starts to note changes. A caller that does so before it reads misses none that follow the read.
    pub fn watch(&self) -> ChangeWatch {
        ChangeWatch(self.ledger.changes())
    }
}

/// Says when an object may have changed. It shows nothing of the change, and can wake for none.
pub struct ChangeWatch(broadcast::Receiver<Arc<Entry>>);

impl ChangeWatch {
    /// Waits until it is worth reading this operation again.
    pub async fn of_operation(&mut self, reference: OperationRef) {
        let is_about_it = |event: &Event| {
            event.operation().is_some_and(|step| step.intent.reference == reference)
        };
        self.next_that(is_about_it).await;
    }

    /// Waits until it is worth reading this run again.
    pub async fn of_run(&mut self, id: RunId) {
        self.next_that(|event| event.run() == Some(id)).await;
    }

    /// It also returns if some changes were missed, since the wanted one may be among them.
    async fn next_that(&mut self, is_wanted: impl Fn(&Event) -> bool) {
        while let Ok(entry) = self.0.recv().await {
            if is_wanted(&entry.event) {
                return;
            }
        }
    }
}

/// The state of a view, for the domain's functions that look rows up.
pub struct StateRows<'a> {
    state: FoldView<'a>,
    fault: Option<EngineError>,
}

impl<'a> StateRows<'a> {
    /// Runs `look`, and discards its result if a row could not be read. `look` must change no row.
    pub fn look_up<T>(
        reader: &'a Reader,
        look: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, EngineError> {
        let mut rows = Self { state: reader.fold::<State>(), fault: None };
        let found = look(&mut rows);
        match rows.fault {
            Some(fault) => Err(fault),
            None => Ok(found),
        }
    }
}

impl Rows for StateRows<'_> {
    fn get<R: Row>(&mut self, key: &Key<R>) -> Option<R> {
        self.state.get(key).unwrap_or_else(|fault| {
            self.fault.get_or_insert(fault);
            None
        })
    }

    fn put<R: Row>(&mut self, _: Key<R>, _: R) {
        unreachable!("only the writer changes the state");
    }

    fn remove<R: Row>(&mut self, _: Key<R>) {
        unreachable!("only the writer changes the state");
    }
}
