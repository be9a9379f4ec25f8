//! Runs the fuzzer's targets on their seeds, with a few seeded changes.

#[path = "../tools/fuzz/targets.rs"]
mod targets;

use targets::TARGETS;

#[test]
fn each_parser_holds_on_damaged_input() {
    let mut random = fastrand::Rng::with_seed(9);
    for target in TARGETS {
        let seeds = (target.seeds)();
        for (round, seed) in seeds.iter().cycle().take(seeds.len() + 40).enumerate() {
            let mut bytes = seed.clone();
            if round >= seeds.len() {
                let at = random.usize(..bytes.len());
                bytes.splice(
                    at..bytes.len().min(at + random.usize(..3)),
                    random.bool().then(|| random.u8(..)),
                );
            }
            assert!(
                std::panic::catch_unwind(|| (target.check)(&bytes)).is_ok(),
                "{} in round {round}",
                target.name
            );
        }
    }
}
