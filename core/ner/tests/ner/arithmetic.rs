//! The encoder's numbers, with models whose every weight matters.

use talon_ner::Kind::{self, Location, Person, StreetAddress};

use crate::tiny_model::{TinyModel, find};

/// It avoids `Berg`, whose id is the one that RoBERTa keeps for padding.
const TEXT: &str = "Anna, Oslo, Smithson, met";

/// The expected figures are those of Python's transformers for the same folder and text.
#[track_caller]
fn check_scores(model_type: &str, kinds: [Kind; 4], scores: [f32; 4]) {
    let found = find(&TinyModel::scrambled(model_type).load(), TEXT);
    let found_kinds: Vec<Kind> = found.iter().map(|entity| entity.kind).collect();
    assert_eq!(found_kinds, kinds);
    for (entity, score) in found.iter().zip(scores) {
        assert!((entity.score - score).abs() < 1e-5, "{entity:?} should score {score}");
    }
}

#[test]
fn each_architecture_agrees_with_transformers() {
    check_scores("bert", [StreetAddress; 4], [0.595_799, 0.550_647, 0.564_433, 0.594_652]);
    let kinds = [Location, Person, Person, Location];
    check_scores("distilbert", kinds, [0.541_832, 0.863_006, 0.917_715, 0.524_95]);
    for model_type in ["roberta", "xlm-roberta"] {
        let kinds = [Person, Person, Person, StreetAddress];
        check_scores(model_type, kinds, [0.478_754, 0.456_706, 0.557_156, 0.462_047]);
    }
}

#[test]
fn a_result_does_not_depend_on_the_other_texts() {
    let model = TinyModel::scrambled("bert").load();
    let words = ["Anna", "Oslo", "met", "in", "Bergson", ","];
    let mut random = fastrand::Rng::with_seed(1);
    let mut text_of = |length| {
        let chosen: Vec<_> = (0..length).map(|_| words[random.usize(..words.len())]).collect();
        chosen.join(" ")
    };
    let texts: Vec<String> = (0..150).map(|index| text_of(index % 50)).collect();
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let alone: Vec<_> = texts.iter().map(|text| find(&model, text)).collect();
    assert!(alone.iter().flatten().count() > 150);
    assert_eq!(model.find(&texts).unwrap(), alone);
}
