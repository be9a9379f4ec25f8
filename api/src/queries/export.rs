//! Exports evidence as a file. Everything that can refuse an export is checked before its first byte.

use std::io::Write;

use talon_domain::command::Refusal;
use talon_projections::evidence::Filter;
use talon_projections::export::{Content, Export, Format, Sealed};
use talon_projections::session::Sessions;
use talon_runtime::{AdminPermit, Contents, Fault, ReadPermit, SignedExportPermit, SignedView};

use super::evidence::{ExportParams, FilterParams, PermittedFilter};
use crate::app::App;
use crate::error::ApiError;

/// An export that has passed its checks, with the view of the log that it will be written from.
pub(crate) struct PreparedExport {
    format: Format,
    filter: Filter,
    limit: Option<u64>,
    view: SignedView,
    /// This is present only if the sealed arguments and reasons are to be included.
    contents: Option<Contents>,
    cosigned_notes: Vec<String>,
}

/// Whether a format holds a checkpoint, and so needs a [`SignedExportPermit`].
fn holds_a_checkpoint(format: Format) -> bool {
    match format {
        Format::Csv | Format::Json | Format::Ndjson => false,
        Format::Html | Format::SignedJson | Format::SignedNdjson => true,
    }
}

/// Checks an export. Only the admin key may ask for sealed content.
pub(crate) async fn prepare(
    app: &App,
    permit: &ReadPermit,
    params: ExportParams,
) -> Result<PreparedExport, ApiError> {
    let format = params.format;
    let limit = params.limit.filter(|limit| *limit > 0);
    let mut contents = None;
    if params.with_content {
        let admin = permit.caller().permit::<AdminPermit>()?;
        if format == Format::Csv {
            return Err(ApiError::invalid("csv has no place for content; choose another format"));
        }
        contents = Some(app.talon.audit().contents(&admin));
    }
    let mut cosigned_notes = Vec::new();
    if params.witnessed {
        if !format.is_signed() {
            return Err(ApiError::invalid(
                "only signed-json and signed-ndjson can carry cosignatures",
            ));
        }
        cosigned_notes = app.talon.audit().cosigned_checkpoints(&permit.caller().permit()?).await?;
    }
    let resolved = FilterParams::from(params).resolve(app, permit).await?;
    let PermittedFilter { permit, filter } = resolved.ok_or_else(ApiError::owner_not_found)?;
    if let Some(session_id) = filter.session.clone() {
        check_session_exists(app, &permit, session_id).await?;
    }
    let view = if holds_a_checkpoint(format) {
        let exporter = permit.caller().permit::<SignedExportPermit>()?;
        app.talon.audit().view_for_export(&exporter).await?
    } else {
        app.talon.views().for_export(&permit).await?
    };
    Ok(PreparedExport { format, filter, limit, view, contents, cosigned_notes })
}

/// A mistyped id must not give an empty file that looks like an answer.
async fn check_session_exists(app: &App, permit: &ReadPermit, id: String) -> Result<(), ApiError> {
    let found = app
        .talon
        .views()
        .read(permit, move |reader, scope| Sessions::find(reader, &id, scope))
        .await?;
    if found.is_empty() {
        return Err(Refusal::SessionNotFound.into());
    }
    Ok(())
}

impl PreparedExport {
    pub(crate) fn media_type(&self) -> &'static str {
        self.format.media_type()
    }

    /// The export has no more records than this.
    pub(crate) async fn records_at_most(
        &self,
        app: &App,
        permit: &ReadPermit,
    ) -> Result<u64, Fault> {
        let filter = self.filter.clone();
        let matches =
            app.talon.views().read(permit, move |reader, _| filter.matches_at_most(reader)).await?;
        Ok(matches.min(self.limit.unwrap_or(u64::MAX)))
    }

    /// Writes the whole file. This blocks, so it belongs on a thread of its own.
    pub(crate) fn write(self, output: impl Write) -> Result<(), Fault> {
        let content = |sealed: Sealed<'_>| match &self.contents {
            Some(contents) => unseal(contents, sealed),
            None => Ok(None),
        };
        let export = Export {
            format: self.format,
            filter: self.filter,
            limit: self.limit,
            signer: &self.view.signer,
            content: &content,
        };
        export.write_witnessed(&self.view.reader, &self.cosigned_notes, output)
    }
}

/// Gives `None` for content that has been erased.
fn unseal(contents: &Contents, sealed: Sealed<'_>) -> Result<Option<Content>, Fault> {
    Ok(match sealed {
        Sealed::Arguments(intent) => contents.arguments(intent)?.map(|(arguments, _)| Content {
            salt: contents.salt(intent.reference),
            arguments: Some(arguments.as_str().into()),
            reason: None,
        }),
        Sealed::Reason(intent, id) => contents.reason(intent.reference, id)?.map(|reason| {
            Content { salt: contents.salt(intent.reference), arguments: None, reason: Some(reason) }
        }),
    })
}
