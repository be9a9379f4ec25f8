//! Carries out an erasure. Its targets are in the log before any is destroyed, so one that is cut short is
//! finished later, and none goes unrecorded.

use std::sync::Arc;
use std::time::Duration;

use talon_domain::access::Administrator;
use talon_domain::command::Command;
use talon_domain::custody::{
    CustodyCommand, ErasureRecords, ErasureRequest, ErasureTargets, OpenErasure,
};
use talon_domain::ids::{ErasureId, OperationId};
use talon_domain::state::Key;
use talon_engine::State;
use talon_log::Record;

use super::erasable::{Criterion, FoundContent};
use super::service::Audit;
use crate::error::Fault;
use crate::permits::rules::{AdminPermit, AuditPermit};
use crate::support::{blocking, locked, now, random, to_the_end};
use crate::views::SignedView;

/// How often the leader looks for an erasure that a fault or another node's end has left open.
const RESUME_POLL: Duration = Duration::from_secs(60);
/// On a shared log, another node may still be at work on a younger one. Only that node knows which of a
/// session's pseudonyms are meant, so finishing it here would destroy too much.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// What only the process that began an erasure knows of it. None of it may be logged.
#[derive(Default)]
struct Unlogged {
    criterion: Option<Criterion>,
    known_name: Option<String>,
}

/// The records of one finished erasure, with the log that proves them.
pub struct ErasureReceipt {
    pub view: SignedView,
    pub records: Vec<Record>,
}

impl Audit {
    /// Destroys content for good, and cancels any of the runs that is open. It goes on to its end even if
    /// this future is dropped. `reference` is the operator's own id for the request.
    pub async fn erase(
        self: &Arc<Self>,
        permit: &AdminPermit,
        found: FoundContent,
        reference: Option<OperationId>,
    ) -> Result<ErasureId, Fault> {
        self.destroy(permit.administrator(), found, reference).await
    }

    pub(crate) async fn destroy(
        self: &Arc<Self>,
        by: Administrator,
        found: FoundContent,
        reference: Option<OperationId>,
    ) -> Result<ErasureId, Fault> {
        let FoundContent {
            operations,
            runs,
            names,
            pseudonym_files,
            chosen_by,
            known_name,
            criterion,
            ..
        } = found;
        let names = names.iter().map(|name| name.id).collect();
        let targets = ErasureTargets { operations, runs, names, pseudonym_files };
        let id = ErasureId(random());
        let begin = CustodyCommand::BeginErasure(
            ErasureRequest { id, chosen_by, reference },
            targets.clone(),
        );
        let audit = self.clone();
        to_the_end(async move {
            let _erasing = audit.erasing.lock().await;
            audit.ledger.submit_by(by, Command::Custody(begin)).await?;
            audit.carry_out(id, by, targets, Unlogged { criterion, known_name }).await?;
            Ok(id)
        })
        .await
    }

    /// Every step here does nothing if it has been done already.
    async fn carry_out(
        &self,
        id: ErasureId,
        by: Administrator,
        targets: ErasureTargets,
        Unlogged { criterion, known_name }: Unlogged,
    ) -> Result<(), Fault> {
        let ErasureTargets { operations, runs, names, pseudonym_files } = targets;
        let pseudonyms = self.pseudonyms.clone();
        blocking(move || match criterion {
            Some(criterion) => pseudonyms.erase(|scope, kept| criterion.covers_value(scope, kept)),
            // The log does not say which values they are, so their sessions lose all of theirs.
            None => pseudonym_files.iter().try_for_each(|(file, _)| pseudonyms.erase_file(*file)),
        })
        .await?;
        for name in names {
            self.names.erase(by, name, known_name.clone()).await?;
        }
        self.eraser.erase_runs(by, runs).await?;
        self.eraser.erase_operations(by, operations).await?;
        self.ledger.submit_by(by, Command::Custody(CustodyCommand::FinishErasure(id))).await?;
        Ok(())
    }

    /// Finishes each erasure that has begun and not ended.
    pub(crate) async fn finish_open_erasures(&self) -> Result<(), Fault> {
        let _erasing = self.erasing.lock().await;
        let open = self.ledger.query(|state| {
            Ok(state.under(Key::<OpenErasure>::all()).collect::<Result<Vec<_>, _>>()?)
        });
        for OpenErasure { request, by, begun_at, targets } in open.await? {
            if self.ledger.peers().may_exist() && now() < begun_at + ABANDONED_AFTER {
                continue;
            }
            tracing::warn!("finishing the erasure {}, which was interrupted", request.id);
            self.carry_out(request.id, by, targets, Unlogged::default()).await?;
            locked(&self.resumed_erasures).push(request.id);
        }
        Ok(())
    }

    /// The interrupted erasures that this process has finished since it was last asked. Someone who repeats such
    /// an erasure finds nothing, and must be told why.
    pub fn take_resumed_erasures(&self, _: &AdminPermit) -> Vec<ErasureId> {
        std::mem::take(&mut *locked(&self.resumed_erasures))
    }

    pub(crate) async fn keep_finishing_erasures(&self) {
        loop {
            tokio::time::sleep(RESUME_POLL).await;
            if let Err(fault) = self.finish_open_erasures().await {
                tracing::error!("cannot finish an erasure: {fault}");
            }
        }
    }

    /// Gives the records of an erasure, or `None` if the log has none with that id.
    pub async fn erasure_receipt(
        &self,
        permit: &AuditPermit,
        id: ErasureId,
    ) -> Result<Option<ErasureReceipt>, Fault> {
        let view = self.signed_view(permit).await?;
        blocking(move || {
            let Some(row) = view.reader.fold::<State>().get(&ErasureRecords::key(id))? else { return Ok(None) };
            if !row.is_finished {
                return Err(Fault::invalid_request(
                    "that erasure has not finished; a server, or any command that writes, finishes it",
                ));
            }
            let records = view.reader.records_at(&row.records)?;
            Ok(Some(ErasureReceipt { view, records }))
        })
        .await
    }
}
