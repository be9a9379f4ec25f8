//! People, end users and tags, whom the log knows only by opaque ids.

pub(crate) mod names;
