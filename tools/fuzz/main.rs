//! Runs libFuzzer on the target that `FUZZ_TARGET` names. `tools/fuzz/run` builds and starts it.

#![no_main]
#![allow(clippy::unwrap_used, reason = "a panic is a finding")]

mod targets;

use std::sync::LazyLock;

use targets::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS
        .iter()
        .find(|target| target.name == name)
        .unwrap_or_else(|| panic!("the targets are {:?}", TARGETS.map(|target| target.name)))
});

/// Puts the target's seeds into the current directory, which is the corpus.
fn write_seeds() {
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        std::fs::write(format!("seed-{number}"), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(
    init: write_seeds(),
    |bytes: &[u8]| (TARGET.check)(bytes)
);
