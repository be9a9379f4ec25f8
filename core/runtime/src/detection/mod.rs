//! The slow parts of inspection: a model, an external scanner and the reading of PDFs.
//!
//! Inspection itself is pure and quick. It runs once to put its questions to a [`pass`], which has
//! them answered off the request's thread, and then runs again. Answers are remembered, so a request that
//! brings nothing new is inspected once.

mod detector;
mod digests;
mod hub;
mod model;
pub(crate) mod pass;
pub(crate) mod pdfs;
mod presidio;
pub(crate) mod slow_detectors;
