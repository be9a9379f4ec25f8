//! Measures a model's recall, false matches and speed.
//!
//!     cargo run --release -p talon-ner --features full --example measure -- MODEL FILE... [--show]
//!
//! A `.json` file holds labelled sentences in the format of Presidio's research data, whose
//! positions count characters: `[{"full_text": "Hi Al", "spans": [{"entity_type": "PERSON",
//! "start_position": 3, "end_position": 5}]}]`. Any other file is taken to hold no names, so that
//! each match in it counts as false. `--show` lists the misses and the false matches.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use talon_ner::{Entity, Kind, Model, pieces};

/// Talon's own allocator, on which the speed and the memory depend.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MIN_SCORES: [f32; 7] = [0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99];

/// The threshold at which `--show` lists mistakes.
const SHOWN_MIN_SCORE: f32 = 0.5;

const SENTENCE: &str = "Please send the signed contract to Maria Schneider in Hamburg by Friday.";

#[derive(Deserialize)]
struct Sentence {
    full_text: String,
    spans: Vec<Label>,
}

#[derive(Deserialize)]
struct Label {
    entity_type: String,
    start_position: usize,
    end_position: usize,
}

impl Label {
    fn kind(&self) -> Option<Kind> {
        match self.entity_type.as_str() {
            "PERSON" => Some(Kind::Person),
            "GPE" | "LOCATION" => Some(Kind::Location),
            "STREET_ADDRESS" => Some(Kind::StreetAddress),
            _ => None,
        }
    }

    fn bytes(&self, text: &str) -> Range<usize> {
        let offset = |position| text.chars().take(position).map(char::len_utf8).sum();
        offset(self.start_position)..offset(self.end_position)
    }
}

#[derive(Default)]
struct Recall {
    labelled: usize,
    /// Labels with every letter inside a match of any kind, which redaction would remove.
    covered: usize,
    /// Labels that overlap a match of their own kind.
    touched: usize,
}

/// What the model achieves at one threshold.
#[derive(Default)]
struct Tally {
    people: Recall,
    places: Recall,
    addresses: Recall,
    matches: usize,
    /// Matches that overlap only labels of other types, such as an organisation.
    in_other_labels: usize,
    unlabelled: usize,
}

impl Tally {
    fn count_recall(&mut self, sentence: &Sentence, entities: &[&Entity], show: bool) {
        let text = &sentence.full_text;
        for label in &sentence.spans {
            let recall = match label.kind() {
                Some(Kind::Person) => &mut self.people,
                Some(Kind::Location) => &mut self.places,
                Some(Kind::StreetAddress) => &mut self.addresses,
                None => continue,
            };
            let span = label.bytes(text);
            let is_matched = |at| entities.iter().any(|entity| entity.span.contains(&at));
            let mut letters = text[span.clone()].match_indices(char::is_alphabetic);
            let is_covered = letters.all(|(at, _)| is_matched(span.start + at));
            let mut overlapping = entities.iter().filter(|entity| overlap(&entity.span, &span));
            let is_touched = overlapping.any(|entity| Some(entity.kind) == label.kind());
            recall.labelled += 1;
            recall.covered += usize::from(is_covered);
            recall.touched += usize::from(is_touched);
            if show && !is_covered {
                let matched: Vec<_> = entities.iter().map(|hit| &text[hit.span.clone()]).collect();
                println!("missed {} {:?} in {text:?}: {matched:?}", label.entity_type, &text[span]);
            }
        }
    }

    fn count_false_matches(&mut self, sentence: &Sentence, entities: &[&Entity], show: bool) {
        let text = &sentence.full_text;
        for entity in entities {
            let overlaps = |label: &&Label| overlap(&entity.span, &label.bytes(text));
            let labels: Vec<_> = sentence.spans.iter().filter(overlaps).collect();
            self.matches += 1;
            if labels.is_empty() {
                self.unlabelled += 1;
                if show {
                    show_false_match(text, entity);
                }
            } else if labels.iter().all(|label| label.kind().is_none()) {
                self.in_other_labels += 1;
            }
        }
    }
}

fn overlap(left: &Range<usize>, right: &Range<usize>) -> bool {
    left.start < right.end && right.start < left.end
}

fn show_false_match(text: &str, Entity { span, kind, score }: &Entity) {
    let start = text.floor_char_boundary(span.start.saturating_sub(30));
    let end = text.floor_char_boundary(span.end + 30);
    println!("false {kind:?} {score:.2} {:?} in {:?}", &text[span.clone()], &text[start..end]);
}

fn describe(Recall { labelled, covered, touched }: &Recall) -> String {
    let percent = |count: usize| 100.0 * count as f64 / (*labelled).max(1) as f64;
    format!("{:.1}% ({:.1}%) of {labelled}", percent(*covered), percent(*touched))
}

fn timed_find(model: &Model, texts: &[&str]) -> Result<Vec<Vec<Entity>>> {
    let start = Instant::now();
    let found = model.find(texts)?;
    let seconds = start.elapsed().as_secs_f64();
    let kilobytes = texts.iter().map(|text| text.len()).sum::<usize>() as f64 / 1e3;
    println!("{} texts, {kilobytes:.1} KB, {:.1} KB/s", texts.len(), kilobytes / seconds);
    Ok(found)
}

fn measure_labelled(model: &Model, json: &str, show: bool) -> Result<()> {
    let sentences: Vec<Sentence> = serde_json::from_str(json)?;
    for Sentence { full_text, spans } in &sentences {
        let is_ordered = spans.iter().all(|label| label.start_position < label.end_position);
        ensure!(is_ordered, "a label does not end after its start in {full_text:?}");
    }
    let texts: Vec<&str> = sentences.iter().map(|sentence| sentence.full_text.as_str()).collect();
    let found = timed_find(model, &texts)?;
    println!("Recall is the share covered whole, and in brackets the share touched by its kind.");
    for min_score in MIN_SCORES {
        let show = show && min_score == SHOWN_MIN_SCORE;
        let mut tally = Tally::default();
        for (sentence, entities) in sentences.iter().zip(&found) {
            let kept: Vec<_> = entities.iter().filter(|hit| hit.score >= min_score).collect();
            tally.count_recall(sentence, &kept, show);
            tally.count_false_matches(sentence, &kept, show);
        }
        println!(
            "min_score {min_score:.2}: people {}, places {}, addresses {}; of {} matches, {} in \
             other labels and {} unlabelled",
            describe(&tally.people),
            describe(&tally.places),
            describe(&tally.addresses),
            tally.matches,
            tally.in_other_labels,
            tally.unlabelled,
        );
    }
    Ok(())
}

fn measure_unlabelled(model: &Model, text: &str, show: bool) -> Result<()> {
    let texts: Vec<&str> = pieces(text).map(|piece| &text[piece]).collect();
    let found = timed_find(model, &texts)?;
    for (piece, entities) in texts.iter().zip(&found) {
        for entity in entities.iter().filter(|hit| show && hit.score >= SHOWN_MIN_SCORE) {
            show_false_match(piece, entity);
        }
    }
    for min_score in MIN_SCORES {
        let count = found.iter().flatten().filter(|hit| hit.score >= min_score).count();
        let per_megabyte = count as f64 * 1e6 / text.len() as f64;
        println!("min_score {min_score:.2}: {count} matches, {per_megabyte:.0} per MB");
    }
    Ok(())
}

fn measure_latency(model: &Model) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..21 {
        let start = Instant::now();
        model.find(&[SENTENCE])?;
        times.push(start.elapsed());
    }
    times.sort();
    println!("one sentence: {:.1?} at the median", times[times.len() / 2]);
    let words: Vec<&str> = SENTENCE.split(' ').cycle().take(500).collect();
    let start = Instant::now();
    model.find(&words)?;
    println!(
        "texts of one word: {:.0} a second",
        words.len() as f64 / start.elapsed().as_secs_f64()
    );
    Ok(())
}

/// Prints nothing on systems other than Linux.
fn print_memory() {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    for line in status.lines().filter(|line| line.starts_with("VmRSS") || line.starts_with("VmHWM"))
    {
        println!("{line}");
    }
}

fn main() -> Result<()> {
    let show = env::args().any(|argument| argument == "--show");
    let arguments = env::args().skip(1).filter(|argument| argument != "--show");
    let paths: Vec<PathBuf> = arguments.map(PathBuf::from).collect();
    let [folder, files @ ..] = &paths[..] else { bail!("usage: measure MODEL FILE... [--show]") };

    let start = Instant::now();
    let model = Model::load(folder)?;
    println!("version {}, loaded in {:.2?}", model.version(), start.elapsed());
    print_memory();
    measure_latency(&model)?;
    for file in files {
        println!("\n{}", file.display());
        let text = fs::read_to_string(file).with_context(|| file.display().to_string())?;
        if file.extension().is_some_and(|extension| extension == "json") {
            measure_labelled(&model, &text, show)?;
        } else {
            measure_unlabelled(&model, &text, show)?;
        }
    }
    Ok(())
}
