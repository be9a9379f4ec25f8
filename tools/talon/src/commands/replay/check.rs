//! `talon replay check` derives each recorded decision again from its facts, and compares the two.

use anyhow::{Result, ensure};
use serde::Serialize;
use talon_domain::audit::{Derivation, Rederiver};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::Seq;
use talon_projections::evidence::Evidence;

use super::reading::Reading;
use crate::output::{self, count, say, table};

const DIFFERENCES_LISTED_MAX: usize = 100;

#[derive(Default, Serialize)]
struct Checked {
    same: usize,
    different: usize,
    /// How many were decided by a version of the rules that this program does not have.
    other_rules: usize,
    differences: Vec<Difference>,
}

#[derive(Serialize)]
struct Difference {
    sequence: Seq,
    recorded: Event,
    derived: Option<Box<Event>>,
    #[serde(skip)]
    recorded_summary: String,
    #[serde(skip)]
    derived_summary: String,
}

impl Difference {
    fn new(entry: &Entry, derived: Option<Box<Event>>) -> Self {
        Self {
            sequence: entry.seq,
            recorded: entry.event.clone(),
            recorded_summary: summary(entry, Some(&entry.event)),
            derived_summary: summary(entry, derived.as_deref()),
            derived,
        }
    }
}

/// Summarises `event` as if it stood in the place of `entry`.
fn summary(entry: &Entry, event: Option<&Event>) -> String {
    let evidence = event.and_then(|event| Evidence::of(&Entry { event: event.clone(), ..*entry }));
    match evidence {
        Some(evidence) => evidence.summary(),
        None => "nothing".into(),
    }
}

impl Checked {
    fn print(&self) -> Result<()> {
        say(format_args!(
            "Decisions: {} derived again from the logged facts; {} the same, {} different.",
            self.same + self.different,
            self.same,
            self.different
        ))?;
        if self.different > 0 {
            let row = |difference: &Difference| {
                [
                    difference.sequence.to_string(),
                    difference.recorded_summary.clone(),
                    difference.derived_summary.clone(),
                ]
            };
            table(["record", "recorded", "derived"], self.differences.iter().map(row), "")?;
            say("--json has every field of both.")?;
        }
        Ok(())
    }
}

impl Reading {
    pub(super) fn check(&mut self) -> Result<()> {
        let mut replay = self.history.replay(&[])?;
        let mut rederiver = Rederiver::default();
        let mut checked = Checked::default();
        self.read(|entry| {
            let (generation, state) = replay.state();
            match rederiver.derive(entry, generation, state) {
                None => {}
                Some(Derivation::Same) => checked.same += 1,
                Some(Derivation::OtherRules) => checked.other_rules += 1,
                Some(Derivation::Differs(derived)) => {
                    checked.different += 1;
                    if checked.different <= DIFFERENCES_LISTED_MAX {
                        checked.differences.push(Difference::new(entry, derived));
                    }
                }
            }
            Ok(replay.apply(entry)?)
        })?;
        // A row that could not be read shows here.
        replay.reader()?;
        // A difference must fail the command even if the output is closed, so this result waits.
        let printed = if self.json { output::json(&checked) } else { checked.print() };
        ensure!(
            checked.different == 0,
            "the facts do not give {}",
            count(checked.different, "recorded verdict")
        );
        ensure!(
            checked.other_rules == 0,
            "{} came from another version's rules; check those with that Talon",
            count(checked.other_rules, "verdict")
        );
        printed
    }
}
