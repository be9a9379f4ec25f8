//! Marks a call or an operation as a run's own, by the session that it names.

use crate::call::{Claims, SessionSource};
use crate::ids::{RunId, Token};

impl RunId {
    pub(super) fn as_token(self) -> Token {
        self.to_string().parse().expect("a run's id is a token")
    }
}

impl Claims {
    /// The claims of a run's own calls and operations. No header can make these, since none gives a
    /// session this source.
    pub fn of_run(id: RunId) -> Self {
        Self {
            session: Some((id.as_token(), SessionSource::Talon)),
            client: "talon".parse().ok(),
            ..Self::default()
        }
    }

    /// The run that these claims belong to, or `None` if a caller made them.
    pub fn run(&self) -> Option<RunId> {
        match &self.session {
            Some((asserted, SessionSource::Talon)) => asserted.as_str().parse().ok(),
            _ => None,
        }
    }
}
