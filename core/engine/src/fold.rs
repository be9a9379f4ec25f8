//! What a fold is: rows that follow from the log alone, under a name and a version.

use std::sync::Arc;

use talon_domain::event::Entry;
use talon_domain::state::STATE_VERSION;
use talon_log::Table;

use crate::RowCache;

/// A view of the log that the engine keeps up to date. Its rows are a cache: the engine may drop
/// them at any start and fold the log again.
pub trait Fold {
    /// No two folds of one engine may have the same name.
    const NAME: &'static str;
    /// Raise it when `apply` or a row changes. The next start then rebuilds the fold.
    const VERSION: u32;

    /// Is given each entry once, in order. It must depend on nothing but the rows and the entry.
    fn apply(rows: &mut RowCache, entry: &Entry);
}

/// The rows that decisions read. Every engine hosts this fold.
pub struct State;

impl Fold for State {
    const NAME: &'static str = "state";
    const VERSION: u32 = STATE_VERSION;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        talon_domain::state::apply(rows, entry);
    }
}

/// A [`Fold`] as a value, so that folds of different types fit in one list.
#[derive(Clone, Copy)]
pub struct Hosted {
    pub(crate) name: &'static str,
    pub(crate) version: u32,
    pub(crate) apply: fn(&mut RowCache, &Entry),
}

impl Hosted {
    /// The value that stands for the fold `F`.
    pub const fn of<F: Fold>() -> Self {
        Self { name: F::NAME, version: F::VERSION, apply: F::apply }
    }

    /// Lists the state first, and then the projections.
    pub(crate) fn state_and(projections: &[Self]) -> Vec<Self> {
        [&[Self::of::<State>()], projections].concat()
    }
}

/// Each hosted fold's table, by the fold's name.
#[derive(Clone)]
pub(crate) struct Tables(Arc<[(&'static str, Table)]>);

impl Tables {
    /// `tables` are in the order of `folds`.
    pub(crate) fn new(folds: &[Hosted], tables: &[Table]) -> Self {
        let names = folds.iter().map(|fold| fold.name);
        Self(names.zip(tables.iter().cloned()).collect())
    }

    pub(crate) fn of<F: Fold>(&self) -> Option<&Table> {
        let (_, table) = self.0.iter().find(|(name, _)| *name == F::NAME)?;
        Some(table)
    }
}
