//! The services' one way to the engine. A command goes in here, and comes back as a result of its own
//! type. No service looks through a list of events for its answer.

pub(crate) mod calls;
pub(crate) mod operations;
pub(crate) mod sealing;
pub(crate) mod service;
