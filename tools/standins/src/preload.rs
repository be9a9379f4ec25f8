//! Builds libraries that change a server's system calls. They are compiled when they are needed,
//! since the workspace allows no unsafe code.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Site;

/// Compiles this Rust source into the site's `shim.so`, and returns that path for `LD_PRELOAD`.
pub fn compile_preload(site: &Site, source: &str) -> Result<PathBuf> {
    site.write("shim.rs", source)?;
    let library = site.path("shim.so");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]);
    rustc.arg(&library).arg(site.path("shim.rs"));
    let status = rustc.status().context("cannot start `rustc`; put it on the PATH")?;
    ensure!(status.success(), "the library to preload does not compile");
    Ok(library)
}
