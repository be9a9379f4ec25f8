//! Tests with dslim/distilbert-NER, whose folder `LANE_NER_MODEL` names.

use std::env;

use talon_ner::Model;

use crate::tiny_model::{check, find};

fn load() -> Model {
    let folder =
        env::var_os("LANE_NER_MODEL").expect("LANE_NER_MODEL must name the model's folder");
    Model::load(folder.as_ref()).unwrap()
}

#[test]
#[ignore = "needs a real model"]
fn ner_lane_finds_whole_names_and_places() {
    let model = load();
    for marked in [
        "<P:Maria Schneider> lives in <L:Hamburg>.",
        "Yesterday <P:Jean-Luc O'Brien> met <P:J. R. Smith> and <P:Anna van der Berg>.",
        "I borrowed <P:Priya Raghunathan>'s laptop at Microsoft.",
        "Thanks, <P:Zoë Müller>😀 See you in <L:São Paulo>!",
        r#"{"note": "Call me back.\n<P:Peter Novak> is waiting in <L:New York>."}"#,
        "fn total(items: &[Item]) { items.iter().map(|item| item.price).sum() }",
    ] {
        check(&model, marked);
    }
}

#[test]
#[ignore = "needs a real model"]
fn ner_lane_scores_agree_with_transformers() {
    let found = find(&load(), "My name is Wolfgang and I live in Berlin, near Jordan.");
    let expected = [0.993_269, 0.998_705, 0.998_865];
    assert_eq!(found.len(), expected.len());
    for (entity, score) in found.iter().zip(expected) {
        assert!((entity.score - score).abs() < 1e-4, "{entity:?} should score {score}");
    }
}

#[test]
#[ignore = "needs a real model"]
fn ner_lane_reads_a_long_text_to_its_end() {
    let sentence = "The next morning <P:Maria Schneider> took the early train to <L:Hamburg>. ";
    check(&load(), &sentence.repeat(60));
}

#[test]
#[ignore = "needs a real model"]
fn ner_lane_result_does_not_depend_on_the_other_texts() {
    let model = load();
    let long = "Maria Schneider lives in Hamburg. ".repeat(20);
    let texts = ["Anna", "Berlin", &long, "", "Ask Tom.", "ok", "Peter Novak moved to Oslo."];
    let alone: Vec<_> = texts.iter().map(|text| find(&model, text)).collect();
    assert!(alone.iter().flatten().count() > 40);
    assert_eq!(model.find(&texts).unwrap(), alone);
}
