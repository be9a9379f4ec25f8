//! Reads the text of a PDF.
//!
//! A PDF is a program for a printer, and a small one can take any amount of time and memory. So the
//! server never parses one. [`PdfReader`] starts a child process for each, which calls [`serve_one`].

mod annotations;
mod child;
mod glyphs;
mod layout;
mod reader;
mod text;

use std::time::Duration;

pub use child::serve_one;
pub use reader::PdfReader;

/// The largest PDF that is read. Providers take 32 to 50 MB.
pub const FILE_BYTES_MAX: usize = 64 << 20;
/// The most text that a PDF may have. It is about 5,000 full pages.
pub const TEXT_BYTES_MAX: usize = 16 << 20;
/// How long the reading of one PDF may take, by the clock and in processor time.
pub const TIME_MAX: Duration = Duration::from_secs(10);
/// The most memory that the child may have for its data. Only Linux enforces it.
///
/// It must be over 1 GiB, since mimalloc maps that much at its start, and Linux counts all of it.
pub const MEMORY_BYTES_MAX: u64 = 1280 << 20;
