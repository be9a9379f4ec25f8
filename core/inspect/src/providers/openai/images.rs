//! The routes that make and edit images. Their prompts are scanned, and the images are not.

use talon_domain::content::Unreadable::Image;
use talon_domain::content::{Content, Unreadable};
use talon_domain::money::{BilledTool, Usage};
use talon_domain::route::Route;

use super::errors;
use super::usage::RESPONSES_USAGE;
use crate::event::Meaning;
use crate::json::Value;
use crate::providers::format::{BodyFormat, ReplyFormat, RouteFormat};
use crate::role::Role::{self, *};
use crate::role::in_reply::{MODEL, USAGE};
use crate::role::{ENCRYPTED, STORED};
use crate::walk::FormKind;
use crate::work::{ReportedSideWork, ReportedWork};

const IMAGE: Role = Object(&[("file_id", MediaId(Image)), ("image_url", MediaUrl(Image))]);
const REQUEST: Role = Object(&[
    ("model", Model),
    ("prompt", Text),
    ("n", Answers),
    ("stream", Stream),
    ("seed", Number),
    ("svg", Object(&[("model", Model)])),
    ("images", IMAGE),
    ("mask", IMAGE),
    ("previous_request_id", STORED),
    ("encrypted_edit_state", ENCRYPTED),
]);

pub(super) const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        paths: &["/images/generations"],
        request: BodyFormat::Json(REQUEST),
        complete_facts: |content, _| expect_images(content),
        ..RouteFormat::new(Route::ImageGenerations, &ImagesReply)
    },
    RouteFormat {
        paths: &["/images/edits"],
        request: BodyFormat::FormOrJson(FormKind::Images, REQUEST),
        complete_facts: |content, _| expect_images(content),
        ..RouteFormat::new(Route::ImageEdits, &ImagesReply)
    },
    RouteFormat {
        paths: &["/images/variations"],
        request: BodyFormat::Form(FormKind::Images),
        ..RouteFormat::new(Route::ImageVariations, &ImagesReply)
    },
];

/// Each answer is one image.
pub(crate) fn expect_images(content: &mut Content) {
    content.units.insert(BilledTool::ImageGeneration, content.answers.unwrap_or(1).max(1));
}

pub(super) struct ImagesReply;

impl ReplyFormat for ImagesReply {
    fn whole(&self) -> Role {
        // The signature in an image's URL looks like a credential, and the URL is useless without it.
        const MADE: Role = Object(&[
            ("b64_json", Opaque),
            ("url", Opaque),
            ("encrypted_edit_state", Opaque),
            ("revised_prompt", Prose),
        ]);
        Object(&[
            ("created", Number),
            ("created_at", Number),
            ("data", MADE),
            ("b64_json", Opaque),
            ("svg_usage", Ignored),
            MODEL,
            USAGE,
        ])
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        // Each of several images is completed by itself, so no event is known to be the last.
        meaning.finishes = event.string("type").ends_with(".completed");
    }

    fn usage(&self, reply: Value<'_>, earlier: Option<Usage>) -> Option<Usage> {
        let counts = reply.get("usage")?;
        let mut usage = RESPONSES_USAGE.read(counts)?;
        if counts.get("output_tokens_details").is_none() {
            usage.output_image = usage.output;
        }
        Some(earlier.map_or(usage, |earlier| earlier.plus(&usage)))
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        let mut work = ReportedWork { model: reply.string("model"), ..ReportedWork::default() };
        if self.usage(reply, None).is_none() {
            work.add_uses(BilledTool::ImageGeneration, reply.list("data").count() as u64);
        }
        if let Some(counts) = reply.get("svg_usage")
            && let Some(usage) = RESPONSES_USAGE.read(counts)
        {
            work.side_work.push(ReportedSideWork {
                model: counts.string("model"),
                tier: None,
                usage,
            });
        }
        work
    }

    fn delivers(&self) -> Option<Unreadable> {
        Some(Image)
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        errors::chat_event(code, message)
    }
}
