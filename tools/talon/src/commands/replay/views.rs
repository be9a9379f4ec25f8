//! The replay commands that show what the records fold to: a session, an operation, a run or the fleet.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context as _, Result, ensure};
use talon_api::rest::{AgentList, ConfigStatus};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::RunId;
use talon_domain::run::Run;
use talon_engine::Hosted;
use talon_projections::evidence::Evidence;
use talon_projections::fleet::Fleet;
use talon_projections::operation::{OperationView, Operations};
use talon_projections::session::{Moment, Retold};
use talon_projections::{Scope, Until};
use talon_runtime::now;

use super::reading::Reading;
use crate::commands::filters::OwnerFilter;
use crate::commands::{agents, operations, runs, session};
use crate::output::{self, say, table, time};

const MOMENTS_MAX: usize = 10_000;
const FLEET_MOMENTS_MAX: usize = 20;

/// The latest moments of a history.
#[derive(Default)]
struct Timeline {
    moments: VecDeque<Moment>,
    /// How many earlier moments were dropped to make room.
    dropped: usize,
}

impl Timeline {
    /// Adds the entry if it is evidence, and keeps at most `room` moments.
    fn add(&mut self, entry: &Entry, room: usize) {
        let Some(evidence) = Evidence::of(entry) else { return };
        self.moments.push_back(Moment::from(&evidence));
        if self.moments.len() > room {
            self.moments.pop_front();
            self.dropped += 1;
        }
    }

    fn print(self) -> Result<()> {
        say("")?;
        if self.dropped > 0 {
            say(format_args!("After {} earlier records:", self.dropped))?;
        }
        let row = |moment: Moment| {
            [moment.sequence.to_string(), time(moment.time), moment.kind, moment.summary]
        };
        table(["record", "time", "event", "what"], self.moments.into_iter().map(row), "")
    }
}

#[derive(clap::Args)]
pub(super) struct Subject {
    /// The caller's id, or Talon's
    id: String,
    #[command(flatten)]
    owner: OwnerFilter,
}

impl Subject {
    fn scope(&self) -> Scope {
        Scope { tenant: self.owner.tenant_id.clone(), agent: self.owner.agent_id.clone() }
    }

    /// Whether the entry belongs to an agent that `--tenant` and `--agent` allow.
    fn may_own(&self, entry: &Entry) -> bool {
        entry.event.about().owner.is_some_and(|(tenant, agent)| self.scope().holds(tenant, agent))
    }

    /// Returns the one thing that was found under this id, and fails if there is none or several.
    fn only<T>(&self, noun: &str, mut found: Vec<T>) -> Result<T> {
        ensure!(
            found.len() < 2,
            "several agents use this id; give --agent, or the id that Talon gave"
        );
        found
            .pop()
            .with_context(|| format!("{noun} not found: these records have no {noun} {}", self.id))
    }
}

impl Reading {
    pub(super) fn session(&mut self, subject: &Subject) -> Result<()> {
        let own_id = subject.id.parse().ok();
        let mut found = BTreeMap::<_, (Retold, Timeline)>::new();
        self.read(|entry| {
            if let Some((place, asserted_id)) = entry.event.about().session
                && (Some(place.id) == own_id || asserted_id.as_str() == subject.id)
                && subject.may_own(entry)
            {
                let (retold, timeline) = found.entry(place.id).or_default();
                retold.apply(entry);
                timeline.add(entry, MOMENTS_MAX);
            }
            Ok(())
        })?;
        let sessions = found
            .into_values()
            .filter_map(|(retold, timeline)| Some((retold.into_session()?, timeline)));
        let (session, timeline) = subject.only("session", sessions.collect())?;
        if self.json {
            return output::json(&session);
        }
        session::print_one(&session, true)?;
        if !session.operations.is_empty() {
            say("")?;
            operations::print_list(&session.operations)?;
        }
        timeline.print()
    }

    pub(super) fn operation(&mut self, subject: &Subject) -> Result<()> {
        let mut replay = self.history.replay(&[])?;
        let mut timelines = BTreeMap::<_, Timeline>::new();
        self.read(|entry| {
            if let Event::Operation(event) = &entry.event {
                let intent = &event.intent;
                let ids = [
                    intent.id.to_string(),
                    intent.reference.to_string(),
                    intent.approval_id().to_string(),
                ];
                if ids.contains(&subject.id) && subject.may_own(entry) {
                    timelines.entry(intent.reference).or_default().add(entry, MOMENTS_MAX);
                }
            }
            Ok(replay.apply(entry)?)
        })?;
        let (reference, timeline) = subject.only("operation", timelines.into_iter().collect())?;
        let operation = Operations::get(&replay.reader()?, reference, &subject.scope())?;
        let (generation, state) = replay.state();
        let (operation, generation) = operation.zip(generation).context("operation not found")?;
        let content = match self.history.contents() {
            Some(contents) => contents.disclose(&operation)?,
            None => Default::default(),
        };
        let mut view = OperationView::detailed(
            &operation,
            content.review,
            &content.reasons,
            generation,
            state,
        );
        view.left_out_of_review = content.left_out;
        if self.json {
            return output::json(&view);
        }
        operations::print(&view)?;
        timeline.print()
    }

    pub(super) fn run(&mut self, id: RunId) -> Result<()> {
        let session_name = id.to_string();
        let mut own_session = None;
        let mut run = None;
        let mut retold = Retold::default();
        let mut timeline = Timeline::default();
        self.read(|entry| {
            let Some((place, asserted_id)) = entry.event.about().session else { return Ok(()) };
            if asserted_id.as_str() != session_name {
                return Ok(());
            }
            // Another agent may give a session of its own the same name.
            if own_session.is_none() && entry.event.run() == Some(id) {
                own_session = Some(place.id);
            }
            if own_session == Some(place.id) {
                run = Run::fold(run.take(), entry);
                retold.apply(entry);
                timeline.add(entry, MOMENTS_MAX);
            }
            Ok(())
        })?;
        let found = retold.into_session().and_then(|session| session.run).zip(run);
        let (view, run) =
            found.with_context(|| format!("run not found: these records have no run {id}"))?;
        let transcript = match self.history.contents() {
            Some(contents) => contents.transcript(&run)?,
            None => None,
        };
        let view = view.with_content(transcript);
        if self.json {
            return output::json(&view);
        }
        runs::print(&view)?;
        timeline.print()
    }

    pub(super) fn fleet(&mut self) -> Result<()> {
        let mut replay =
            self.history.replay(&[Hosted::of::<Fleet>(), Hosted::of::<Operations>()])?;
        let mut timeline = Timeline::default();
        let last = self.read(|entry| {
            let is_traffic = matches!(
                entry.event,
                Event::CallDecided(_)
                    | Event::CallSettled(_)
                    | Event::SelfCallDecided(_)
                    | Event::McpDecided(_)
                    | Event::McpReplied(_)
                    | Event::ExternalDenied { .. }
            );
            if !is_traffic {
                timeline.add(entry, FLEET_MOMENTS_MAX);
            }
            Ok(replay.apply(entry)?)
        })?;
        let at = match self.until {
            Some(Until::Time(time)) => time,
            Some(Until::Record(_)) => last,
            None => now(),
        };
        let reader = replay.reader()?;
        let (generation, _) = replay.state();
        let generation = generation.context("no policy was in force by then")?;
        let profiles =
            self.history.settings(generation).map(|settings| settings.profiles).unwrap_or_default();
        let mut agents = Vec::new();
        for (name, policy) in &generation.policy().agents {
            let mut view = Fleet::view(&reader, generation, name, policy, profiles.get(name), at)?;
            view.add_shared_budgets(&reader, generation.policy(), &Scope::default(), at)?;
            view.add_waiting(&reader)?;
            agents.push(view);
        }
        let fleet =
            AgentList { config: Some(ConfigStatus::without_files(Some(generation))), agents };
        if self.json {
            return output::json(&fleet);
        }
        agents::print_list(&fleet)?;
        timeline.print()
    }
}
