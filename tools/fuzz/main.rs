//! libFuzzer on the target that `FUZZ_TARGET` names. `tools/fuzz/run` builds and runs it.

#![no_main]
#![allow(clippy::unwrap_used, reason = "a panic is a finding")]

mod targets;

use std::sync::LazyLock;

use targets::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS
        .iter()
        .find(|it| it.name == name)
        .unwrap_or_else(|| panic!("the targets are {:?}", TARGETS.map(|it| it.name)))
});

libfuzzer_sys::fuzz_target!(
    init: (0..).zip((TARGET.seeds)()).for_each(|(number, seed)| std::fs::write(format!("seed-{number}"), seed).unwrap()),
    |bytes: &[u8]| (TARGET.check)(bytes)
);
