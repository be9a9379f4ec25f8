//! Gemini's uploads. One request opens an upload and gets its URL, to which the bytes then go in pieces.

use talon_domain::route::Route;

use crate::providers::format::{BodyFormat, RouteFormat};
use crate::providers::stored::CreatedReply;
use crate::role::Role;

/// The header of a reply that holds the URL of the upload which it has opened.
pub const UPLOAD_URL_HEADER: &str = "x-goog-upload-url";
/// The parameter of that URL which names the upload.
pub(crate) const UPLOAD_ID: &str = "upload_id";

pub(super) const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        paths: &["/upload/{any}/files"],
        request: BodyFormat::Json(Role::Object(&[("file", Role::Object(&[]))])),
        ..RouteFormat::new(Route::StartUpload, &CreatedReply)
    },
    // It has the same path, and an upload's id in its query.
    RouteFormat {
        request: BodyFormat::UploadPiece,
        ..RouteFormat::new(Route::ContinueUpload, &CreatedReply)
    },
];

/// The upload that a query names.
pub fn upload_id_in(query: &str) -> Option<String> {
    let mut parameters = form_urlencoded::parse(query.as_bytes());
    let (_, id) = parameters.find(|(name, id)| name == UPLOAD_ID && !id.is_empty())?;
    Some(id.into())
}
