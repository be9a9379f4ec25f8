//! The ways in which a process can have an installation open.

/// What a process opens an installation for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A server, which also runs the timers, webhooks and runs.
    Serve,
    /// One command that appends to the log.
    Write,
    /// One command that works on a private copy, and leaves the data directory as it is.
    Read,
}
