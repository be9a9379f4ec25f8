//! Every source of credentials, against a mock of its cloud on loopback.

#![cfg(feature = "full")]
#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic as the tests do")]

mod aws;
mod azure;
mod child;
mod google;
mod mock;
mod scenario;

/// Every secret in these tests contains this, and no error may.
const SECRET: &str = "hunter2";
