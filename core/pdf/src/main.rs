//! The child by itself, for the tests, and to see what Talon reads in a PDF: `pdf-text < file.pdf`.

use std::process::ExitCode;

/// The limit on memory must hold with the allocator that the server uses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    talon_pdf::serve_one()
}
