//! Keeps the values that records have had, for those fields that have few of them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use talon_domain::access::Scope;
use talon_domain::ids::TenantId;
use talon_domain::state::{Key, Row, Rows};
use talon_engine::{EngineError, Reader, RowCache};

use super::index::Index;
use super::terms::{Field, Term};

/// A value that some record of a tenant has had.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Known(SmolStr);

impl Row for Known {
    const TABLE: u8 = b'k';
}

impl Known {
    fn keys_of(field: Field) -> Key<Self> {
        Key::all().bytes([field as u8])
    }
}

pub(super) fn note(rows: &mut RowCache, term: &Term<'_>, tenant: Option<&TenantId>) {
    let tenant = match term.field {
        Field::Reason | Field::Model | Field::DataKind | Field::Staff => {
            tenant.map_or("", TenantId::as_str)
        }
        // The types say nothing of any tenant, and are always read all together.
        Field::Type => "",
        _ => return,
    };
    let key = Known::keys_of(term.field).text(tenant).text(&term.value);
    if rows.get(&key).is_none() {
        rows.insert(key, Known(term.value.as_ref().into()));
    }
}

/// The values of one field, in lower case.
#[derive(Debug, Clone, Default)]
pub struct KnownValues {
    pub values: BTreeSet<String>,
    /// There are more than were read.
    pub is_partial: bool,
}

impl KnownValues {
    /// The most values of one field that are read.
    pub const READ_MAX: usize = 2000;

    pub(super) fn of(reader: &Reader, field: Field, scope: &Scope) -> Result<Self, EngineError> {
        let mut keys = Known::keys_of(field);
        if let Some(tenant) = &scope.tenant {
            keys = keys.text(tenant);
        }
        let mut rows = reader.fold::<Index>().under(keys);
        let mut values = BTreeSet::new();
        for row in rows.by_ref().take(Self::READ_MAX) {
            let Known(value) = row?;
            values.insert(value.into());
        }
        Ok(Self { values, is_partial: rows.next().is_some() })
    }

    /// The reasons that the records of the scope's tenant have.
    pub fn reasons(reader: &Reader, scope: &Scope) -> Result<Self, EngineError> {
        Self::of(reader, Field::Reason, scope)
    }

    /// The models that they name.
    pub fn models(reader: &Reader, scope: &Scope) -> Result<Self, EngineError> {
        Self::of(reader, Field::Model, scope)
    }

    /// The kinds of data that were found in them.
    pub fn data_kinds(reader: &Reader, scope: &Scope) -> Result<Self, EngineError> {
        Self::of(reader, Field::DataKind, scope)
    }

    /// The people that they name, without end users. Each is an opaque id or a credential's name.
    pub fn staff(reader: &Reader, scope: &Scope) -> Result<Self, EngineError> {
        Self::of(reader, Field::Staff, scope)
    }
}
