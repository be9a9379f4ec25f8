//! Finds the parts of a `multipart/form-data` body, with their places, so that edits can be spliced in.
//!
//! It must accept nothing that a provider could split differently.

use std::ops::Range;

use memchr::memmem;
use talon_domain::content::BodyFault;

/// The most parts that a form may have. An edit of 16 images with every option has about 40.
const PARTS_MAX: usize = 1024;
const HEADERS_MAX: usize = 16;

/// One field or file of a form.
pub(crate) struct Part<'b> {
    pub(crate) name: &'b str,
    pub(crate) is_file: bool,
    /// Its header lines, which hold a file's name.
    pub(crate) head: &'b str,
    pub(crate) head_offset: usize,
    pub(crate) content: Range<usize>,
}

/// Whether a `content-type` is that of a form.
pub(crate) fn is_a_form(content_type: &str) -> bool {
    let media_type = content_type.parse::<mime::Mime>();
    media_type.is_ok_and(|media_type| media_type.essence_str() == "multipart/form-data")
}

pub(crate) fn parts<'b>(content_type: &str, body: &'b [u8]) -> Result<Vec<Part<'b>>, BodyFault> {
    let delimiter = delimiter_of(content_type).ok_or(malformed(0))?;
    let mut starts = memmem::find_iter(body, &delimiter);
    let mut start = starts.next().ok_or(malformed(0))?;
    if !body[..start].trim_ascii().is_empty() {
        return Err(malformed(0));
    }
    let mut parts = Vec::new();
    loop {
        let after = start + delimiter.len();
        if body[after..].trim_ascii_end() == b"--" {
            return Ok(parts);
        }
        let next = starts.next().ok_or(malformed(body.len()))?;
        let between = body[after..next].strip_prefix(b"\r\n").ok_or(malformed(after))?;
        let between = between.strip_suffix(b"\r\n").ok_or(malformed(next))?;
        if parts.len() == PARTS_MAX {
            return Err(malformed(after));
        }
        parts.push(read_part(between, after + 2).ok_or(malformed(after))?);
        start = next;
    }
}

fn malformed(offset: usize) -> BodyFault {
    BodyFault::MalformedForm { offset: offset as u64 }
}

fn delimiter_of(content_type: &str) -> Option<String> {
    let media_type: mime::Mime = content_type.parse().ok()?;
    let mut boundaries = media_type.params().filter(|(name, _)| *name == mime::BOUNDARY);
    let (_, boundary) = boundaries.next()?;
    let is_clear = boundaries.next().is_none() && !boundary.as_str().is_empty();
    (is_a_form(content_type) && is_clear).then(|| format!("--{boundary}"))
}

fn read_part(bytes: &[u8], offset: usize) -> Option<Part<'_>> {
    let mut headers = [httparse::EMPTY_HEADER; HEADERS_MAX];
    let httparse::Status::Complete((head_bytes, headers)) =
        httparse::parse_headers(bytes, &mut headers).ok()?
    else {
        return None;
    };
    let head =
        str::from_utf8(&bytes[..head_bytes]).ok().filter(|head| head.ends_with("\r\n\r\n"))?;
    let values_of = |name: &'static str| {
        let named = headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        named.filter_map(|header| str::from_utf8(header.value).ok())
    };
    // A provider would decode base64 or quoted-printable text that Talon had not read.
    let is_as_written =
        |coding: &str| matches!(&*coding.to_lowercase(), "binary" | "8bit" | "7bit");
    if !values_of("content-transfer-encoding").all(is_as_written) {
        return None;
    }
    let disposition = only(values_of("content-disposition"))?;
    let named = |wanted: &'static str| {
        parameters(disposition).filter(move |(name, _)| name.eq_ignore_ascii_case(wanted))
    };
    let (_, name) = only(named("name")).filter(|_| named("name*").next().is_none())?;
    Some(Part {
        name,
        is_file: named("filename").chain(named("filename*")).next().is_some(),
        head,
        head_offset: offset,
        content: offset + head_bytes..offset + bytes.len(),
    })
    .filter(|part| !part.name.contains('\\'))
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// The `name=value` pairs of a header's value, without their quotes.
fn parameters(value: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let pieces = value.split(move |character| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        character == ';' && !is_quoted
    });
    let pairs = pieces.filter_map(|piece| piece.split_once('='));
    pairs.map(|(name, value)| (name.trim(), value.trim().trim_matches('"')))
}
