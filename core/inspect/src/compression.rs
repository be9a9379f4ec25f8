//! Recognises compressed bodies, which Talon cannot inspect.

const GZIP_MAGIC: &[u8] = &[0x1F, 0x8B];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xB5, 0x2F, 0xFD];

/// Whether the header or the body's first bytes say that it is compressed.
pub(crate) fn is_compressed(body: &[u8], content_encoding: Option<&str>) -> bool {
    let mut codings = content_encoding.unwrap_or_default().split(',').map(str::trim);
    codings.any(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case("identity"))
        || body.starts_with(GZIP_MAGIC)
        || body.starts_with(ZSTD_MAGIC)
}
