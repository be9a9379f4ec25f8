//! OpenAI's routes for text, and what is special about each.

use talon_domain::content::Content;
use talon_domain::ids::ToolName;
use talon_domain::policy::{Provider, StoreMode};
use talon_domain::route::Route;

use super::chat_reply::{ChatReply, DataReply};
use super::responses_reply::ResponsesReply;
use super::usage::always_searches;
use super::{chat_request, responses_request};
use crate::json::{Kind, Value};
use crate::providers::format::{BodyFormat, RouteFormat};
use crate::providers::stored::DescribedReply;
use crate::role::Role;
use crate::setting::Setting;

pub(super) const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        paths: &["/chat/completions"],
        request: BodyFormat::Json(Role::Object(chat_request::CHAT)),
        complete_facts: note_a_search_model,
        setting: usage_setting,
        ..RouteFormat::new(Route::ChatCompletions, &ChatReply)
    },
    RouteFormat {
        paths: &["/completions"],
        request: BodyFormat::Json(Role::Object(chat_request::COMPLETIONS)),
        complete_facts: count_answers_for_each_prompt,
        setting: usage_setting,
        ..RouteFormat::new(Route::Completions, &ChatReply)
    },
    RouteFormat {
        paths: &["/embeddings"],
        request: BodyFormat::Json(Role::Object(chat_request::EMBEDDINGS)),
        complete_facts: |content, _| content.output_cap = Some(0),
        ..RouteFormat::new(Route::Embeddings, &DataReply)
    },
    RouteFormat::without_body(Route::ListModels, &["/models"], &DataReply),
    RouteFormat::without_body(Route::GetModel, &["/models/{model}"], &DescribedReply),
    RouteFormat {
        paths: &["/responses"],
        request: BodyFormat::Json(Role::Object(responses_request::REQUEST)),
        setting: store_setting,
        message_route: Some(socket_message_route),
        ..RouteFormat::new(Route::Responses, &ResponsesReply)
    },
    RouteFormat {
        paths: &["/responses/compact"],
        request: BodyFormat::Json(Role::Object(responses_request::REQUEST)),
        ..RouteFormat::new(Route::ResponsesCompact, &ResponsesReply)
    },
    RouteFormat {
        paths: &["/responses/input_tokens"],
        request: BodyFormat::Json(Role::Object(responses_request::REQUEST)),
        ..RouteFormat::new(Route::ResponsesInputTokens, &ResponsesReply)
    },
    RouteFormat::new(Route::ResponsesSocket, &ResponsesReply),
    RouteFormat {
        request: BodyFormat::Json(Role::By(responses_request::socket_event)),
        complete_facts: expect_output_only_from_steering,
        ..RouteFormat::new(Route::ResponsesEvent, &ResponsesReply)
    },
];

/// A search model has that tool whatever the request declares, so it cannot be taken out.
fn note_a_search_model(content: &mut Content, _request: Value<'_>) {
    if content.models.iter().any(|model| always_searches(model.as_str()))
        && let Ok(tool) = "web_search".parse::<ToolName>()
    {
        for list in [&mut content.tools, &mut content.fixed_tools] {
            if !list.contains(&tool) {
                list.push(tool.clone());
            }
        }
        content.provider_tools.insert(tool.clone(), tool);
    }
}

/// A streamed completion reports its usage only if the request asks for it.
fn usage_setting(provider: &Provider, content: &Content) -> Option<Setting> {
    (content.stream && provider.asks_for_usage).then_some(Setting::IncludeUsage)
}

fn store_setting(provider: &Provider, _: &Content) -> Option<Setting> {
    match provider.store {
        StoreMode::Preserve => None,
        StoreMode::ForceIfAbsent => Some(Setting::StoreIfAbsent),
        StoreMode::ForceTrue => Some(Setting::Store),
    }
}

fn count_answers_for_each_prompt(content: &mut Content, request: Value<'_>) {
    let Some(prompts) = request.get("prompt") else { return };
    // A list of numbers is one prompt, in token ids.
    let prompts = prompts.children().filter(|prompt| prompt.kind() != Kind::Number).count();
    let answers_each = content.answers.unwrap_or(1).max(1);
    content.answers = Some(answers_each.saturating_mul(prompts.max(1) as u32));
}

fn socket_message_route(message: Value<'_>) -> Route {
    if message.string("type") == "response.create" {
        Route::Responses
    } else {
        Route::ResponsesEvent
    }
}

fn expect_output_only_from_steering(content: &mut Content, message: Value<'_>) {
    if message.string("type") != "response.steer" {
        content.output_cap = Some(0);
    }
}
