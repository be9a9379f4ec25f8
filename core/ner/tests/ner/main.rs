//! Tests of the public API. Only those named `ner_lane` need a real model.

#![allow(clippy::unwrap_used)]

#[cfg(feature = "full")]
mod arithmetic;
#[cfg(feature = "full")]
mod entities;
#[cfg(feature = "full")]
mod loading;
mod pieces;
#[cfg(feature = "full")]
mod real_model;
#[cfg(feature = "full")]
mod tiny_model;

#[test]
fn a_model_can_be_shared_between_threads() {
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<talon_ner::Model>();
}

#[cfg(not(feature = "full"))]
#[test]
fn a_build_without_the_runtime_says_so() {
    let error = talon_ner::Model::load("models/distilbert-NER".as_ref()).unwrap_err();
    assert!(error.to_string().contains("lacks the feature `full`"), "{error}");
}
