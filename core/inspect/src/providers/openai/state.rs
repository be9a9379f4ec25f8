//! The routes for what the Responses API stores: responses and conversations.

use talon_domain::money::Usage;
use talon_domain::route::Route;

use super::responses_reply::ResponsesReply;
use super::{errors, responses_request};
use crate::event::Meaning;
use crate::json::Value;
use crate::providers::format::{BodyFormat, ReplyFormat, RouteFormat};
use crate::providers::stored::{CreatedReply, DeletedReply, DescribedReply, Fetched};
use crate::role::Role::{self, *};
use crate::work::{ReportedWork, StoredInReply};

const RESPONSE: &[&str] = &["/responses/{id}"];
const CONVERSATION: &[&str] = &["/conversations/{id}"];
const ITEMS: &str = "/conversations/{id}/items";
const ITEM: &str = "/conversations/{id}/items/{any}";

const WITH_ITEMS: BodyFormat =
    BodyFormat::Json(Object(&[("items", MayBeEmpty(&By(responses_request::item)))]));
/// The agent is given the ids in the reply, so it must not choose another's.
const ADDED_ITEMS: BodyFormat =
    BodyFormat::Json(Object(&[("items", MayBeEmpty(&NamedById(&By(responses_request::item))))]));
const FETCHED_RESPONSE: Fetched = Fetched { format: &ResponsesReply, event_key: "response" };

pub(super) const ROUTES: &[RouteFormat] = &[
    RouteFormat::without_body(Route::GetResponse, RESPONSE, &FETCHED_RESPONSE),
    RouteFormat::without_body(
        Route::CancelResponse,
        &["/responses/{id}/cancel"],
        &FETCHED_RESPONSE,
    ),
    RouteFormat::without_body(Route::DeleteResponse, RESPONSE, &DeletedReply),
    RouteFormat::without_body(
        Route::ListResponseItems,
        &["/responses/{id}/input_items"],
        &ItemsReply::Listed,
    ),
    RouteFormat {
        paths: &["/conversations"],
        request: WITH_ITEMS,
        ..RouteFormat::new(Route::CreateConversation, &CreatedReply)
    },
    RouteFormat::without_body(Route::GetConversation, CONVERSATION, &DescribedReply),
    RouteFormat {
        paths: CONVERSATION,
        request: BodyFormat::Json(Object(&[])),
        ..RouteFormat::new(Route::UpdateConversation, &DescribedReply)
    },
    RouteFormat::without_body(Route::DeleteConversation, CONVERSATION, &DescribedReply),
    RouteFormat {
        paths: &[ITEMS],
        request: ADDED_ITEMS,
        ..RouteFormat::new(Route::AddConversationItems, &ItemsReply::Added)
    },
    RouteFormat::without_body(Route::GetConversationItems, &[ITEMS, ITEM], &ItemsReply::Listed),
    RouteFormat::without_body(Route::DeleteConversationItem, &[ITEM], &DescribedReply),
];

/// One stored item, or a page of them. They are history, so a tool call among them is not judged.
enum ItemsReply {
    Added,
    Listed,
}

impl ReplyFormat for ItemsReply {
    fn whole(&self) -> Role {
        const PAGE: Role = Object(&[
            ("data", By(responses_request::item)),
            ("first_id", Opaque),
            ("last_id", Opaque),
        ]);
        By(|reply| if reply.get("data").is_some() { PAGE } else { responses_request::item(reply) })
    }

    fn interpret<'d>(&self, _event: Value<'d>, meaning: &mut Meaning<'d>) {
        meaning.is_unreadable = true;
    }

    fn usage(&self, _reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        None
    }

    fn work<'d>(&self, _reply: Value<'d>) -> ReportedWork<'d> {
        ReportedWork::default()
    }

    fn stored<'d>(&self, reply: Value<'d>) -> StoredInReply<'d> {
        let mut stored = StoredInReply::default();
        if let Self::Added = self {
            stored.created.extend(reply.list("data").map(|item| item.string("id")));
        }
        stored
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        errors::chat_event(code, message)
    }
}
