//! Whether the decisions follow from their facts.

use anyhow::{Result, ensure};
use serde::Serialize;
use talon_domain::{Derivation, Entry, Event, Rederiver, Seq};
use talon_projections::evidence::Evidence;

use super::Reading;
use crate::output::{self, count, say, table};

const DIFFERENCES_LISTED_MAX: usize = 100;

#[derive(Default, Serialize)]
struct Checked {
    same: usize,
    different: usize,
    /// Decided by a version of the rules that this program does not have.
    other_rules: usize,
    differences: Vec<Difference>,
}

#[derive(Serialize)]
struct Difference {
    sequence: Seq,
    recorded: Event,
    derived: Option<Box<Event>>,
    #[serde(skip)]
    summaries: [String; 2],
}

impl Difference {
    fn new(entry: &Entry, derived: Option<Box<Event>>) -> Self {
        let summary = |event: &Event| {
            Some(Evidence::of(&Entry { event: event.clone(), ..*entry })?.summary())
        };
        let summaries = [Some(&entry.event), derived.as_deref()]
            .map(|it| it.and_then(summary).unwrap_or("nothing".into()));
        Self { sequence: entry.seq, recorded: entry.event.clone(), derived, summaries }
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
            let row = |it: &Difference| {
                [it.sequence.to_string(), it.summaries[0].clone(), it.summaries[1].clone()]
            };
            table(["record", "recorded", "derived"], self.differences.iter().map(row), "")?;
            say("--json has every field of both.")?;
        }
        Ok(())
    }
}

impl Reading {
    pub(super) fn check(&mut self) -> Result<()> {
        let (mut replay, mut rederiver, mut checked) =
            (self.history.replay(&[])?, Rederiver::default(), Checked::default());
        self.read(|entry| {
            let (generation, state) = replay.state();
            match rederiver.derive(entry, generation, state) {
                None => {}
                Some(Derivation::Same) => checked.same += 1,
                Some(Derivation::OtherRules) => checked.other_rules += 1,
                Some(Derivation::Differs(derived)) => {
                    checked.different += 1;
                    checked.differences.extend(
                        (checked.different <= DIFFERENCES_LISTED_MAX)
                            .then(|| Difference::new(entry, derived)),
                    );
                }
            }
            Ok(replay.apply(entry)?)
        })?;
        // A row that could not be read shows here.
        replay.reader()?;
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
