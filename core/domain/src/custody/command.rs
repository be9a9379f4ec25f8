//! The commands of custody. Each records what a service has seen or done, at most once.

use super::fold::LatestRepair;
use super::{
    CustodyEvent, ErasureRequest, ErasureSummary, ErasureTargets, OpenErasure, RefusedAt, Repair,
    WitnessRefusal,
};
use crate::clock::ClockJump;
use crate::ids::{ErasureId, Seq};
use crate::state::Rows;

/// A request to record something about the log or the sealed content.
#[derive(Debug, Clone)]
pub enum CustodyCommand {
    ReportDamage {
        record: Option<Seq>,
    },
    RecordRepair(Repair),
    /// `cosigned` is the size of the last checkpoint that this witness is known to have cosigned.
    RecordRefusal {
        refusal: WitnessRefusal,
        cosigned: u64,
    },
    RecordJump {
        jump: ClockJump,
        while_stopped: bool,
    },
    BeginErasure(ErasureRequest, ErasureTargets),
    FinishErasure(ErasureId),
}

pub(crate) fn decide_custody(command: CustodyCommand, state: &mut impl Rows) -> Vec<CustodyEvent> {
    let mut events = Vec::new();
    match command {
        CustodyCommand::ReportDamage { record } => {
            events.push(CustodyEvent::DamageFound { record })
        }
        CustodyCommand::RecordRepair(repair) => {
            if state.get(&LatestRepair::key()) != Some(LatestRepair(repair)) {
                events.push(CustodyEvent::LogRepaired(repair));
            }
        }
        CustodyCommand::RecordRefusal { refusal, cosigned } => {
            let earlier = state.get(&RefusedAt::key(&refusal.witness));
            if !earlier.is_some_and(|earlier| earlier.still_stands(cosigned)) {
                events.push(CustodyEvent::WitnessRefused(refusal));
            }
        }
        CustodyCommand::RecordJump { jump, while_stopped } => {
            events.push(CustodyEvent::ClockJumped { jump, while_stopped });
        }
        CustodyCommand::BeginErasure(request, all_targets) => {
            for targets in all_targets.in_parts() {
                events.push(CustodyEvent::ErasureBegun { request: request.clone(), targets });
            }
        }
        CustodyCommand::FinishErasure(id) => {
            let open = state.get(&OpenErasure::key(id));
            events.extend(open.map(summary_of).map(CustodyEvent::ErasureFinished));
        }
    }
    events
}

fn summary_of(OpenErasure { request, begun_at, targets, .. }: OpenErasure) -> ErasureSummary {
    ErasureSummary {
        request,
        begun_at,
        operations: targets.operations.len() as u64,
        runs: targets.runs.len() as u64,
        names: targets.names.len() as u64,
        pseudonym_values: targets.pseudonym_values(),
    }
}
