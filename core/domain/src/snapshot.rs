//! The dates and versions that providers add to the names of models and tools.

/// A model's name without the suffix of a snapshot: `-2024-08-06`, `-20250929` or `-v2`.
pub fn undated(model: &str) -> &str {
    const SUFFIXES: [&str; 5] = ["-####-##-##", "-########", "@########", "-v#", "-v##"];
    SUFFIXES.into_iter().find_map(|shape| without_suffix(model, shape)).unwrap_or(model)
}

/// The start of a fine-tuned model's name, which says what it was made from: `ft:gpt-4.1` for
/// `ft:gpt-4.1:acme::abc`. Any other model has none.
pub fn fine_tuned_from(model: &str) -> Option<&str> {
    const PREFIX: &str = "ft:";
    let base = model.strip_prefix(PREFIX)?.split(':').next()?;
    model.get(..PREFIX.len() + base.len())
}

/// A tool's name without the suffix of its version: `_2025_03_11` or `_20260801`.
pub(crate) fn undated_tool(tool: &str) -> &str {
    const SUFFIXES: [&str; 2] = ["_####_##_##", "_########"];
    SUFFIXES.into_iter().find_map(|shape| without_suffix(tool, shape)).unwrap_or(tool)
}

/// Takes a suffix of this shape off a name. A `#` in the shape stands for any digit.
fn without_suffix<'a>(name: &'a str, shape: &str) -> Option<&'a str> {
    let stem_bytes = name.len().checked_sub(shape.len())?;
    let (stem, suffix) = name.split_at_checked(stem_bytes)?;
    let fits = suffix.bytes().zip(shape.bytes()).all(|(byte, wanted)| match wanted {
        b'#' => byte.is_ascii_digit(),
        _ => byte == wanted,
    });
    fits.then_some(stem)
}
