//! The one pass over the log, which sorts its records by tenant, period and use case.
//!
//! Its memory grows with the names that operators have configured, and never with the number of records.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use talon_config::Settings;
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{AgentName, Digest, Seq, TenantId};
use talon_domain::policy::{Generation, Generations};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader};
use talon_log::{Checkpoint, CheckpointSigner};

use super::capped::Capped;
use super::incidents::{IncidentKind, IncidentTally, incidents_of};
use super::missing::{self, Undeclared};
use super::policy::{Activation, Transition};
use super::report::{ComplianceReport, DeclaredUse, LIMITS, NOTICE, UseCaseReport};
use super::use_case::UseCaseTally;

/// A use case takes two or three printed pages. One that is left out can be asked for by name.
const USE_CASES_MAX: usize = 200;

/// What a report is about.
#[derive(Debug, Clone)]
pub struct Coverage {
    pub tenant: TenantId,
    /// `None` stands for all of the tenant's agents.
    pub agent: Option<AgentName>,
    /// Any instant in the first UTC day.
    pub from: Option<Timestamp>,
    /// Any instant in the last UTC day.
    pub to: Option<Timestamp>,
    /// How many of the log's records to read. The log must have that many.
    pub size: Seq,
}

impl Coverage {
    fn holds(&self, tenant: &TenantId, agent: &AgentName) -> bool {
        self.tenant == *tenant && self.agent.as_ref().is_none_or(|wanted| wanted == agent)
    }

    fn period(&self) -> Range<Timestamp> {
        let from = self.from.unwrap_or_default().day_start();
        let until = self.to.map_or(Timestamp::from_micros(i64::MAX), Timestamp::next_day);
        from..until
    }

    fn agents_in<'a>(&'a self, generation: &'a Generation) -> impl Iterator<Item = &'a AgentName> {
        let agents = generation.policy().agents.iter();
        agents.filter(|(name, agent)| self.holds(&agent.tenant, name)).map(|(name, _)| name)
    }
}

/// All that the log says for a report.
pub struct Observations {
    scan: Scan,
    checkpoint: Checkpoint,
    /// The generation in force at the checkpoint.
    generation: Arc<Generation>,
}

impl Observations {
    /// Reads the first `coverage.size` records. The result is `None` if no generation among them has the
    /// tenant, or the agent in that tenant.
    pub fn read(
        reader: &Reader,
        signer: &CheckpointSigner,
        coverage: Coverage,
    ) -> Result<Option<Self>, EngineError> {
        let size = coverage.size;
        let mut scan = Scan::new(coverage);
        for (_seq, entry) in (1..=size).zip(reader.entries(1)) {
            scan.add(&entry?)?;
        }
        scan.finish();
        let generation = match scan.generations.current() {
            Some(generation) if scan.has_seen_an_agent => generation.clone(),
            _ => return Ok(None),
        };
        let checkpoint = checkpoint_at(reader, signer, size)?;
        Ok(Some(Self { scan, checkpoint, generation }))
    }

    /// The digest of the sealed settings that hold the declarations in force at the checkpoint.
    pub fn settings_id(&self) -> Digest {
        self.generation.settings()
    }

    /// `settings` are those with [`settings_id`](Self::settings_id), or `None` if they have been erased.
    pub fn into_report(self, settings: Option<&Settings>) -> ComplianceReport {
        let Scan { coverage, use_cases, left_out, log_incidents, log_start, .. } = self.scan;
        let mut listed = Capped::new(USE_CASES_MAX);
        for (name, tally) in use_cases {
            let declared = declared_use(&self.generation, settings, &coverage.tenant, &name);
            let missing = missing::of_use_case(declared.as_ref(), &tally);
            let observed = tally.finish();
            listed.push(UseCaseReport {
                agent_id: name,
                declared: declared.ok(),
                observed,
                missing,
            });
        }
        listed.more += left_out.len() as u64;

        let declared = settings.map(|settings| &settings.compliance);
        let controller = declared.map(|declared| declared.controller_of(&coverage.tenant));
        let day = |instant: Timestamp| instant.date().to_string();
        ComplianceReport {
            notice: NOTICE.into(),
            missing: missing::of_tenant(declared, &coverage, log_start),
            tenant_id: coverage.tenant,
            agent_id: coverage.agent,
            from: coverage.from.map(day),
            to: coverage.to.map(day),
            checkpoint: self.checkpoint,
            controller: controller.cloned(),
            log_incidents: log_incidents.finish(),
            use_cases: listed,
            limits: LIMITS.map(String::from).into(),
        }
    }
}

/// The signature is left out, and the origin is that of the last record, so that neither a rotation of
/// keys nor a restore changes an earlier report.
fn checkpoint_at(
    reader: &Reader,
    signer: &CheckpointSigner,
    size: Seq,
) -> Result<Checkpoint, EngineError> {
    let head = reader.log().clone().through(size).head()?;
    let note = head.checkpoint(signer);
    let checkpoint = Checkpoint::unverified(&note).expect("a signed head is a checkpoint");
    Ok(Checkpoint { origin: format!("talon/{}", head.log()), ..checkpoint })
}

fn declared_use(
    generation: &Generation,
    settings: Option<&Settings>,
    tenant: &TenantId,
    name: &AgentName,
) -> Result<DeclaredUse, Undeclared> {
    // An agent of this name may work for another tenant by now, whose declarations must not show.
    if generation.agent(name).is_none_or(|agent| agent.tenant != *tenant) {
        return Err(Undeclared::AgentRemoved);
    }
    let settings = settings.ok_or(Undeclared::Erased)?;
    let profile = settings.profiles.get(name).ok_or(Undeclared::AgentRemoved)?;
    Ok(DeclaredUse {
        description: profile.description.clone().unwrap_or_default(),
        owner: profile.metadata.owner.clone(),
        use_case: profile.use_case.clone(),
        compliance: settings.agent_compliance.get(name).cloned().unwrap_or_default(),
    })
}

/// The state of the pass. A clock can jump, so each record's own time says whether it is in the period,
/// and a generation was in force in the period if any such record was written under it.
struct Scan {
    coverage: Coverage,
    period: Range<Timestamp>,
    log_start: Option<Timestamp>,
    generations: Generations,
    has_seen_an_agent: bool,
    /// The activation of the current generation, until a record in the period is written under it.
    pending: Option<Activation>,
    /// The latest generation that was in force in the period.
    in_period: Option<Arc<Generation>>,
    /// The latest activation before the period, which is in force in a period that has no record.
    before_period: Option<Activation>,
    use_cases: BTreeMap<AgentName, UseCaseTally>,
    left_out: BTreeSet<AgentName>,
    log_incidents: IncidentTally,
}

impl Scan {
    fn new(coverage: Coverage) -> Self {
        Self {
            period: coverage.period(),
            coverage,
            log_start: None,
            generations: Generations::default(),
            has_seen_an_agent: false,
            pending: None,
            in_period: None,
            before_period: None,
            use_cases: BTreeMap::new(),
            left_out: BTreeSet::new(),
            log_incidents: IncidentTally::default(),
        }
    }

    fn add(&mut self, entry: &Entry) -> Result<(), EngineError> {
        self.log_start.get_or_insert(entry.time);
        self.generations.observe(&entry.event)?;
        if matches!(entry.event, Event::GenerationActivated { .. }) {
            self.note_activation(entry);
        }
        if !self.period.contains(&entry.time) {
            return Ok(());
        }
        if let Some(activation) = self.pending.take() {
            self.note_in_force(activation);
        }
        match entry.event.about().owner {
            Some((tenant, agent)) if self.coverage.holds(tenant, agent) => {
                if let Some(tally) = self.tally_of(agent) {
                    tally.add(entry);
                }
            }
            Some(_) => {}
            None => self.note_log_incidents(entry),
        }
        Ok(())
    }

    fn finish(&mut self) {
        if self.in_period.is_none()
            && let Some(activation) = self.before_period.take()
        {
            self.note_in_force(activation);
        }
    }

    fn note_activation(&mut self, entry: &Entry) {
        let Some(generation) = self.generations.current() else { return };
        self.has_seen_an_agent |= self.coverage.agents_in(generation).next().is_some();
        let is_in_period = self.period.contains(&entry.time);
        let activation = Activation::of(entry, generation.clone(), is_in_period);
        if entry.time < self.period.start {
            self.before_period = Some(activation.clone());
        }
        self.pending = Some(activation);
    }

    fn note_in_force(&mut self, activation: Activation) {
        let previous = self.in_period.replace(activation.generation.clone());
        let mut names: BTreeSet<AgentName> = BTreeSet::new();
        for generation in previous.iter().chain([&activation.generation]) {
            names.extend(self.coverage.agents_in(generation).cloned());
        }
        let transition = Transition::new(self.coverage.tenant.clone(), previous, activation);
        for name in names {
            if let Some(tally) = self.tally_of(&name) {
                tally.policy.add(&transition, &name);
            }
        }
    }

    /// Any other incident that has no owner could be another tenant's.
    fn note_log_incidents(&mut self, entry: &Entry) {
        for incident in incidents_of(&entry.event) {
            if incident.kind == IncidentKind::Log {
                self.log_incidents.add(incident, entry);
            }
        }
    }

    /// Only the first names in the alphabet have a tally. A name that loses its place never regains it,
    /// so every tally that remains is whole.
    fn tally_of(&mut self, name: &AgentName) -> Option<&mut UseCaseTally> {
        if !self.use_cases.contains_key(name) && !self.left_out.contains(name) {
            self.use_cases.insert(name.clone(), UseCaseTally::default());
            if self.use_cases.len() > USE_CASES_MAX {
                let (last, _) = self.use_cases.pop_last()?;
                self.left_out.insert(last);
            }
        }
        self.use_cases.get_mut(name)
    }
}
