//! What the records fold to.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context as _, Result, ensure};
use talon_api::rest::{AgentList, ConfigStatus};
use talon_domain::{Entry, Event, Run, RunId};
use talon_engine::Hosted;
use talon_projections::evidence::Evidence;
use talon_projections::fleet::Fleet;
use talon_projections::operation::{OperationView, Operations};
use talon_projections::session::{Moment, Retold};
use talon_projections::{Scope, Until};
use talon_runtime::now;

use super::{Named, Reading};
use crate::commands::{agents, operations, runs, session};
use crate::output::{self, say, table, time};

const MOMENTS_MAX: usize = 10_000;
const FLEET_MOMENTS_MAX: usize = 20;

/// The latest moments, and how many came before them.
#[derive(Default)]
struct Timeline(VecDeque<Moment>, usize);

impl Timeline {
    fn add(&mut self, entry: &Entry, room: usize) {
        self.0.extend(Evidence::of(entry).as_ref().map(Moment::from));
        self.1 += self.0.drain(..self.0.len().saturating_sub(room)).len();
    }

    fn print(self) -> Result<()> {
        say(if self.1 > 0 {
            format!("\nAfter {} earlier records:", self.1)
        } else {
            String::new()
        })?;
        let row = |it: Moment| [it.sequence.to_string(), time(it.time), it.kind, it.summary];
        table(["record", "time", "event", "what"], self.0.into_iter().map(row), "")
    }
}

impl Named {
    fn scope(&self) -> Scope {
        Scope { tenant: self.whose.tenant_id.clone(), agent: self.whose.agent_id.clone() }
    }

    fn may_own(&self, entry: &Entry) -> bool {
        entry.event.about().owner.is_some_and(|(tenant, agent)| self.scope().holds(tenant, agent))
    }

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
    pub(super) fn session(&mut self, named: &Named) -> Result<()> {
        let (own_id, mut found) = (named.id.parse().ok(), BTreeMap::<_, (Retold, Timeline)>::new());
        self.read(|entry| {
            let place =
                entry.event.about().session.filter(|(it, asserted)| {
                    Some(it.id) == own_id || asserted.as_str() == named.id
                });
            if let Some((place, _)) = place.filter(|_| named.may_own(entry)) {
                let (retold, timeline) = found.entry(place.id).or_default();
                retold.apply(entry);
                timeline.add(entry, MOMENTS_MAX);
            }
            Ok(())
        })?;
        let sessions = found
            .into_values()
            .filter_map(|(retold, timeline)| Some((retold.into_session()?, timeline)));
        let (session, timeline) = named.only("session", sessions.collect())?;
        if self.json {
            return output::json(&session);
        }
        session::print_one(&session, true)?;
        if !session.operations.is_empty() {
            say("").and_then(|()| operations::print_list(&session.operations))?;
        }
        timeline.print()
    }

    pub(super) fn operation(&mut self, named: &Named) -> Result<()> {
        let (mut replay, mut timelines) =
            (self.history.replay(&[])?, BTreeMap::<_, Timeline>::new());
        self.read(|entry| {
            if let Event::Operation(event) = &entry.event {
                let intent = &event.intent;
                let ids = [
                    intent.id.to_string(),
                    intent.reference.to_string(),
                    intent.approval_id().to_string(),
                ];
                if ids.contains(&named.id) && named.may_own(entry) {
                    timelines.entry(intent.reference).or_default().add(entry, MOMENTS_MAX);
                }
            }
            Ok(replay.apply(entry)?)
        })?;
        let (reference, timeline) = named.only("operation", timelines.into_iter().collect())?;
        let operation = Operations::get(&replay.reader()?, reference, &named.scope())?;
        let (generation, state) = replay.state();
        let (operation, generation) = operation.zip(generation).context("operation not found")?;
        let content = self
            .history
            .contents()
            .map(|it| it.disclose(&operation))
            .transpose()?
            .unwrap_or_default();
        let view = OperationView::in_full(
            &operation,
            (content.review, &content.reasons),
            generation,
            state,
        );
        if self.json {
            output::json(&view)
        } else {
            operations::print(&view).and_then(|()| timeline.print())
        }
    }

    pub(super) fn run(&mut self, id: RunId) -> Result<()> {
        let (session, mut owner, mut run) = (id.to_string(), None, None);
        let (mut retold, mut timeline) = (Retold::default(), Timeline::default());
        self.read(|entry| {
            let place =
                entry.event.about().session.filter(|it| it.1.as_str() == session).map(|it| it.0.id);
            // Another agent may give a session of its own the same name.
            owner = owner.or(place.filter(|_| entry.event.run() == Some(id)));
            if place.is_some() && place == owner {
                run = Run::fold(run.take(), entry);
                retold.apply(entry);
                timeline.add(entry, MOMENTS_MAX);
            }
            Ok(())
        })?;
        let found = retold.into_session().and_then(|it| it.run).zip(run);
        let (view, run) =
            found.with_context(|| format!("run not found: these records have no run {id}"))?;
        let view = view.with_content(
            self.history.contents().map(|it| it.transcript(&run)).transpose()?.flatten(),
        );
        if self.json {
            output::json(&view)
        } else {
            runs::print(&view).and_then(|()| timeline.print())
        }
    }

    pub(super) fn fleet(&mut self) -> Result<()> {
        let (mut replay, mut timeline) =
            (self.history.replay(&[Hosted::of::<Fleet>()])?, Timeline::default());
        let last = self.read(|entry| {
            let is_traffic = matches!(
                entry.event,
                Event::CallDecided(_)
                    | Event::CallSettled(_)
                    | Event::SelfCallDecided(_)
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
        let (reader, generation) =
            (replay.reader()?, replay.state().0.context("no policy was in force by then")?);
        let profiles = self.history.settings(generation).map(|it| it.profiles).unwrap_or_default();
        let agents = generation.policy().agents.iter().map(|(name, it)| {
            Fleet::agent(&reader, generation, (name, it, profiles.get(name)), at)
        });
        let fleet = AgentList {
            config: Some(ConfigStatus::without_files(Some(generation))),
            agents: agents.collect::<Result<_, _>>()?,
        };
        if self.json {
            output::json(&fleet)
        } else {
            agents::print_list(&fleet).and_then(|()| timeline.print())
        }
    }
}
