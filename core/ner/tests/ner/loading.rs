//! What is said about a folder that holds no usable model.

use std::fs;

use serde_json::{Value, json};
use talon_ner::Model;

use crate::tiny_model::{TinyModel, check};

#[track_caller]
fn check_refused(damage: impl FnOnce(&TinyModel), expected: &[&str]) {
    let model = TinyModel::dictionary();
    damage(&model);
    let message = Model::load(model.folder.path()).unwrap_err().to_string();
    for words in expected {
        assert!(message.contains(words), "{message}");
    }
}

fn remove(model: &TinyModel, name: &str) {
    fs::remove_file(model.path(name)).unwrap();
}

fn configure(model: &TinyModel, key: &str, value: Value) {
    let mut config: Value =
        serde_json::from_slice(&fs::read(model.path("config.json")).unwrap()).unwrap();
    config[key] = value;
    model.put("config.json", config.to_string());
}

/// A `tokenizer.json` for the model's vocabulary that asks for truncation, as many real ones do.
fn tokenizer_json(model: &TinyModel) -> Value {
    let lines = fs::read_to_string(model.path("vocab.txt")).unwrap();
    let vocabulary: Value = lines.lines().zip(0..).collect();
    json!({
        "truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "cls": ["[CLS]", vocabulary["[CLS]"]],
            "sep": ["[SEP]", vocabulary["[SEP]"]],
        },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocabulary,
        },
    })
}

#[test]
fn a_missing_folder_or_file_is_named() {
    check_refused(|model| fs::remove_dir_all(&model.folder).unwrap(), &["there is no folder at"]);
    check_refused(|model| remove(model, "config.json"), &["config.json is missing"]);
    check_refused(|model| remove(model, "model.safetensors"), &["model.safetensors is missing"]);
    check_refused(|model| remove(model, "vocab.txt"), &["neither tokenizer.json nor vocab.txt"]);
}

#[test]
fn weights_in_another_form_are_named() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n";
    check_refused(
        |model| model.put("model.safetensors", pointer),
        &["safetensors", "git lfs pull"],
    );
    for other in ["pytorch_model.bin", "model.onnx"] {
        let rename = |model: &TinyModel| {
            fs::rename(model.path("model.safetensors"), model.path(other)).unwrap();
        };
        check_refused(rename, &[other, "download the model's model.safetensors"]);
    }
}

#[test]
fn a_model_that_would_be_computed_wrongly_is_refused() {
    for (key, value) in [
        ("model_type", json!("deberta-v2")),
        ("architectures", json!(["BertForMaskedLM"])),
        ("hidden_act", json!("relu")),
        ("position_embedding_type", json!("relative_key")),
        ("is_decoder", json!(true)),
    ] {
        let setting = format!("config.json has `{key}: {value}`");
        check_refused(|model| configure(model, key, value), &[&setting, "choose a BERT"]);
    }
}

#[test]
fn a_model_without_labels_for_people_or_places_is_refused() {
    let labels = json!({"0": "O", "1": "B-ORG", "2": "LABEL_2", "3": "B-DRUG"});
    check_refused(|model| configure(model, "id2label", labels), &["config.json has no label"]);
}

#[test]
fn sizes_that_do_not_fit_the_weights_are_refused() {
    for key in [
        "vocab_size",
        "hidden_size",
        "intermediate_size",
        "num_hidden_layers",
        "num_attention_heads",
        "max_position_embeddings",
        "type_vocab_size",
    ] {
        for size in [json!(0), json!(-1), json!(1000), json!(u64::MAX), json!("16")] {
            check_refused(|model| configure(model, key, size), &["belongs to another model"]);
        }
    }
}

#[test]
fn a_damaged_file_is_named() {
    let names = [
        "config.json",
        "model.safetensors",
        "vocab.txt",
        "tokenizer.json",
        "tokenizer_config.json",
    ];
    for name in names {
        for content in [&b""[..], b"<html>Not found</html>", b"\xff\xfe{\0"] {
            check_refused(|model| model.put(name, content), &[&format!("{name} is damaged")]);
        }
    }
    let cut_short = |model: &TinyModel| {
        let weights = fs::read(model.path("model.safetensors")).unwrap();
        model.put("model.safetensors", &weights[..weights.len() - 1]);
    };
    check_refused(cut_short, &["model.safetensors is damaged"]);
}

#[test]
fn a_tokenizer_that_its_library_cannot_handle_is_refused() {
    let damage = |model: &TinyModel| {
        let mut tokenizer = tokenizer_json(model);
        tokenizer["normalizer"] = json!({"type": "Precompiled", "precompiled_charsmap": "!"});
        model.put("tokenizer.json", tokenizer.to_string());
    };
    check_refused(damage, &["could not run"]);
}

#[test]
fn weights_that_are_not_numbers_are_refused() {
    let model = TinyModel::write("bert", |_, _| f32::NAN);
    let error = Model::load(model.folder.path()).unwrap_err();
    assert!(error.to_string().contains("its results are not numbers"), "{error}");
}

#[test]
fn a_byte_order_mark_is_passed_over() {
    let model = TinyModel::dictionary();
    for name in ["config.json", "vocab.txt"] {
        model.put(name, format!("\u{feff}{}", fs::read_to_string(model.path(name)).unwrap()));
    }
    check(&model.load(), "met <P:Anna>");
}

#[test]
fn a_tokenizer_that_asks_for_truncation_still_reads_everything() {
    let model = TinyModel::dictionary();
    model.put("tokenizer.json", tokenizer_json(&model).to_string());
    check(&model.load(), "met and met and met and met <P:Anna>");
}

#[test]
fn the_version_follows_the_files_that_decide_results() {
    let model = TinyModel::dictionary();
    let version = || model.load().version().to_owned();
    let mut versions = vec![version()];
    assert_eq!(versions[0].matches(|digit: char| digit.is_ascii_hexdigit()).count(), 16);
    model.put("README.md", "A model.");
    assert_eq!(version(), versions[0]);
    assert_eq!(TinyModel::dictionary().load().version(), versions[0]);

    versions.push(TinyModel::scrambled("bert").load().version().to_owned());
    configure(&model, "layer_norm_eps", json!(0.1));
    versions.push(version());
    model.put("tokenizer_config.json", r#"{"do_lower_case": true}"#);
    versions.push(version());
    model.put("tokenizer.json", tokenizer_json(&model).to_string());
    versions.push(version());
    versions.sort();
    versions.dedup();
    assert_eq!(versions.len(), 5);
}
