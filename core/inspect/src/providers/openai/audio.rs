//! The routes that turn text into speech, and speech into text. The audio is not inspected.

use talon_domain::content::{Content, Unreadable};
use talon_domain::money::{BilledTool, Usage};
use talon_domain::route::Route;

use super::errors;
use crate::event::{LaneId, Meaning, Seen};
use crate::json::Value;
use crate::providers::format::{BodyFormat, ReplyFormat, RouteFormat};
use crate::role::Role::{self, *};
use crate::role::in_reply::{LOGPROBS, MODEL, TEXT, USAGE};
use crate::walk::FormKind;
use crate::work::ReportedWork;

/// Speech has about 15 characters a second, and OpenAI's models about 21 tokens.
const AUDIO_TOKENS_PER_10_CHARACTERS: u64 = 14;

pub(super) const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        paths: &["/audio/speech"],
        request: BodyFormat::Json(Object(&[
            ("model", Model),
            ("input", Text),
            ("instructions", Text),
        ])),
        complete_facts: expect_speech,
        ..RouteFormat::new(Route::Speech, &SpeechReply)
    },
    RouteFormat {
        paths: &["/audio/transcriptions"],
        request: BodyFormat::Form(FormKind::Audio),
        ..RouteFormat::new(Route::Transcriptions, &TranscriptReply)
    },
    RouteFormat {
        paths: &["/audio/translations"],
        request: BodyFormat::Form(FormKind::Audio),
        ..RouteFormat::new(Route::Translations, &TranscriptReply)
    },
];

/// A reply of plain audio counts nothing, so the request's text is all that its cost can follow from.
fn expect_speech(content: &mut Content, request: Value<'_>) {
    let characters = request.string("input").chars().count() as u32;
    content.units.insert(BilledTool::SpokenCharacter, characters.max(1));
    content.output_cap =
        Some((u64::from(characters) * AUDIO_TOKENS_PER_10_CHARACTERS).div_ceil(10));
    content.stream = request.string("stream_format") == "sse";
}

fn tokens_in(reply: Value<'_>) -> Option<Usage> {
    let usage = reply.get("usage")?;
    Some(Usage {
        input: usage.count("input_tokens")?,
        input_audio: usage.count_in("input_token_details", "audio_tokens").unwrap_or(0),
        output: usage.count("output_tokens").unwrap_or(0),
        ..Usage::default()
    })
}

struct SpeechReply;

impl ReplyFormat for SpeechReply {
    fn whole(&self) -> Role {
        Object(&[("audio", Opaque), ("audio_data", Opaque), USAGE])
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        meaning.finishes = event.string("type") == "speech.audio.done";
    }

    fn usage(&self, reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        tokens_in(reply).map(|usage| Usage { output_audio: usage.output, ..usage })
    }

    fn work<'d>(&self, _reply: Value<'d>) -> ReportedWork<'d> {
        ReportedWork::default()
    }

    fn delivers(&self) -> Option<Unreadable> {
        Some(Unreadable::Audio)
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        errors::chat_event(code, message)
    }
}

struct TranscriptReply;

impl ReplyFormat for TranscriptReply {
    fn whole(&self) -> Role {
        const SEGMENT: Role = Object(&[
            TEXT,
            ("tokens", Logprobs),
            ("words", Logprobs),
            ("start", Number),
            ("end", Number),
            ("avg_logprob", Number),
            ("compression_ratio", Number),
            ("no_speech_prob", Number),
        ]);
        Object(&[
            TEXT,
            ("delta", Prose),
            ("segments", SEGMENT),
            ("words", Logprobs),
            ("duration", Number),
            LOGPROBS,
            MODEL,
            USAGE,
        ])
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        match event.string("type") {
            "transcript.text.delta" => {
                meaning.add_prose(LaneId::text(0, "text"), event.get("delta"))
            }
            "transcript.text.done" => {
                meaning.closes.push(0);
                meaning.finishes = true;
                meaning.seen = Seen::Again;
            }
            _ => {}
        }
    }

    fn usage(&self, reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        tokens_in(reply)
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        let mut work = ReportedWork::default();
        let counted =
            reply.at(&["usage", "seconds"]).or(reply.at(&["usage", "prompt_audio_seconds"]));
        let seconds = counted.or(reply.get("duration")).filter(|_| tokens_in(reply).is_none());
        let seconds = seconds.and_then(|seconds| seconds.text().parse::<f64>().ok());
        work.add_uses(BilledTool::AudioSecond, seconds.unwrap_or(0.0).ceil() as u64);
        work
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        errors::chat_event(code, message)
    }
}
