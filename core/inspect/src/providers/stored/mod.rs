//! The routes for files and batches, whose paths several families share, and the replies that describe
//! a stored object.

mod batches;
mod fetched;
mod reply;

use talon_domain::route::Route;

pub use self::batches::with_relative_results_urls;
pub(crate) use self::batches::{BatchResult, batch_result};
pub(super) use self::fetched::Fetched;
pub(crate) use self::reply::LISTS;
use self::reply::{BatchReply, FileReply};
pub(super) use self::reply::{CreatedReply, DeletedReply, DescribedReply, Describes};
use super::format::{BodyFormat, RouteFormat};
use crate::walk::FormKind;

const FILE: &[&str] = &["/files/{id}"];
const FILE_CONTENT: &[&str] =
    &["/files/{id}/content", "/files/{id}:download", "/download/{any}/files/{id}:download"];
const BATCH: &[&str] = &["/batches/{id}", "/messages/batches/{id}"];
const BATCH_CANCEL: &[&str] =
    &["/batches/{id}/cancel", "/batches/{id}:cancel", "/messages/batches/{id}/cancel"];

pub(super) const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        paths: &["/files"],
        request: BodyFormat::Form(FormKind::Upload),
        ..RouteFormat::new(Route::UploadFile, &CreatedReply)
    },
    RouteFormat::without_body(Route::ListFiles, &["/files"], &DescribedReply),
    RouteFormat::without_body(Route::GetFile, FILE, &DescribedReply),
    RouteFormat::without_body(Route::GetFileContent, FILE_CONTENT, &FileReply),
    RouteFormat::without_body(Route::DeleteFile, FILE, &DeletedReply),
    RouteFormat::without_body(Route::ListBatches, &["/batches", "/messages/batches"], &BatchReply),
    RouteFormat::without_body(Route::GetBatch, BATCH, &BatchReply),
    RouteFormat::without_body(
        Route::GetBatchResults,
        &["/messages/batches/{id}/results"],
        &FileReply,
    ),
    RouteFormat::without_body(Route::CancelBatch, BATCH_CANCEL, &BatchReply),
    RouteFormat::without_body(Route::DeleteBatch, BATCH, &DeletedReply),
];
