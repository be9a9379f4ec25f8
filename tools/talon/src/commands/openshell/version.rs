//! The versions of OpenShell, and what each needs of its configuration.

use std::fmt;
use std::str::FromStr;

/// A release of OpenShell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(u32, u32, u32);

impl Version {
    /// The earliest one whose contract Talon follows.
    pub(super) const FIRST: Self = Self(0, 1, 3);
    /// The first one with the second version of the HTTP hooks.
    pub(super) const WITH_HOOKS_V2: Self = Self(0, 1, 9);

    /// An earlier gateway does not start if a registration has `binding_policy`.
    pub(super) fn has_binding_policy(self) -> bool {
        self >= Self(0, 1, 6)
    }

    /// From then on a `rest` endpoint refuses an upgrade, and a WebSocket needs an endpoint of its own.
    pub(super) fn keeps_websockets_apart(self) -> bool {
        self >= Self(0, 1, 8)
    }

    pub(super) fn has_hooks_v2(self) -> bool {
        self >= Self::WITH_HOOKS_V2
    }

    pub(super) fn has_hooks_v1(self) -> bool {
        self < Self(0, 2, 0)
    }
}

impl FromStr for Version {
    type Err = String;

    /// It takes a version as `openshell --version` prints it, with any suffix of a development build.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let release = text.trim_start_matches("openshell").trim_start().trim_start_matches('v');
        let release = release.split(['-', '+']).next().unwrap_or_default();
        let numbers: Result<Vec<u32>, _> = release.split('.').map(str::parse).collect();
        let version = match numbers.as_deref() {
            Ok(&[major, minor, patch]) => Self(major, minor, patch),
            // `0.1` could be any of the releases that differ here.
            Ok(&[major, minor]) if (major, minor) > (0, 1) => Self(major, minor, 0),
            _ => return Err("expected a version such as 0.1.10".into()),
        };
        if version < Self::FIRST {
            return Err(format!("Talon needs OpenShell {} or later", Self::FIRST));
        }
        Ok(version)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
