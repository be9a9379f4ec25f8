//! The `talon` program.

fn main() -> std::process::ExitCode {
    talon::main()
}
