//! The `talon-replay` program, which is `talon replay` by itself.

fn main() -> std::process::ExitCode {
    talon::replay_main()
}
