//! The part of a walk that notes the stored objects which a request names.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use talon_domain::call::StoredIds;
use talon_domain::content::BodyFault;

use super::{Walk, Walked};

/// The collections in Google's resource names, such as `files/abc`.
const COLLECTIONS: [&str; 4] = ["files", "cachedcontents", "batches", "interactions"];

/// The ids of the stored objects that a request names. They are the caller's text, and must not be
/// logged.
#[derive(Default)]
pub struct References {
    /// The object that the request is about.
    pub subject: Option<String>,
    pub others: BTreeSet<String>,
    /// The one among the others that the request wants its code run in.
    pub(crate) container: Option<String>,
}

impl Walk<'_> {
    pub(crate) fn note_reference(&mut self, written: &str) -> Walked {
        if self.in_reply.is_some() || written.is_empty() {
            return Ok(());
        }
        self.references.others.insert(object_id(written));
        if self.references.others.len() > StoredIds::MAX {
            return Err(BodyFault::TooManyObjects);
        }
        Ok(())
    }

    /// Notes a file that is given by its name or by a URL.
    pub(super) fn note_uploaded_file(&mut self, uri: &str) -> Walked {
        if percent_decode_str(uri).decode_utf8_lossy().contains("://") {
            self.note_uploaded_file_at(uri)
        } else {
            self.note_reference(uri)
        }
    }

    /// Notes a URL if it is that of an uploaded file, and not of a page or a bucket's object.
    pub(super) fn note_uploaded_file_at(&mut self, url: &str) -> Walked {
        let url_in_words = percent_decode_str(url).decode_utf8_lossy().to_lowercase();
        let segments: Vec<_> = url_in_words.split('/').filter(|part| !part.is_empty()).collect();
        // Many sites have a `/v1/files`, so that counts only at Google's own hosts.
        let is_googles = url_in_words.contains("googleapis.com");
        let is_a_version =
            |segment: &str| segment.starts_with("v1") && (segment != "v1" || is_googles);
        if segments.windows(2).any(|pair| is_a_version(pair[0]) && pair[1] == "files") {
            return self.note_reference(url);
        }
        Ok(())
    }
}

/// The bare id in any way of writing it that a provider may take: alone, as a resource name or in a URL.
pub(crate) fn object_id(written: &str) -> String {
    let decoded = percent_decode_str(written).decode_utf8_lossy().trim().to_lowercase();
    let path = decoded.split(['?', '#']).next().unwrap_or_default();
    let segments: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let is_a_resource = segments.iter().any(|segment| COLLECTIONS.contains(segment));
    match segments.last() {
        Some(last) if is_a_resource => last.split(':').next().unwrap_or(last).into(),
        _ => decoded,
    }
}
