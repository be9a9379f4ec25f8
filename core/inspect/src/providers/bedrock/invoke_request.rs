//! The requests of InvokeModel, which are in the format of the model's maker.
//!
//! The path may name a model by an ARN that says nothing of its maker, so the body's shape decides.

use talon_domain::content::Content;
use talon_domain::content::Unreadable::Image;
use talon_domain::money::BilledTool;
use talon_domain::route::RouteGroup;

use super::converse_request;
use crate::json::{Kind, Value};
use crate::providers::{anthropic, openai};
use crate::role::Role::{self, *};
use crate::role::{Field, joined};

/// The names of the models that make images hold one of these.
const IMAGE_MODELS: [&str; 3] = ["stability.", "image-generator", "nova-canvas"];

pub(super) const REQUEST: Role = By(request);

/// The fields of the makers whose format is not Anthropic's or Amazon's, besides those of OpenAI's chat.
const OTHER_FIELDS: [Field; 11] = [
    ("prompt", Text),
    ("inputText", Text),
    ("max_gen_len", OutputCap),
    ("max_tokens_to_sample", OutputCap),
    ("textGenerationConfig", Object(&[("maxTokenCount", OutputCap)])),
    ("num_generations", Answers),
    ("imageGenerationConfig", Object(&[("numberOfImages", Answers), ("seed", Number)])),
    ("inputImage", MediaData(Image)),
    ("image", MediaData(Image)),
    ("images", MediaData(Image)),
    ("init_image", MediaData(Image)),
];
const OTHERS: [Field; openai::CHAT.len() + OTHER_FIELDS.len()] =
    joined(openai::CHAT, &OTHER_FIELDS);

/// A body with the signs of two formats is refused, since its model could find tools in it that Talon
/// had not.
fn request(body: Value<'_>) -> Role {
    let has_any = |keys: &[&str]| keys.iter().any(|key| body.get(key).is_some());
    let mut blocks = body.list("messages").flat_map(|message| message.list("content"));
    let has_untyped_blocks =
        blocks.any(|block| block.kind() == Kind::Object && block.get("type").is_none());
    let is_amazons =
        has_any(&["schemaVersion", "inferenceConfig", "toolConfig"]) || has_untyped_blocks;
    let has_openais_tools =
        has_any(&["functions"]) || body.list("tools").any(|tool| tool.get("function").is_some());
    match (has_any(&["anthropic_version"]), is_amazons) {
        (true, false) if !has_openais_tools => Object(anthropic::REQUEST),
        (false, true) if !has_any(&["tools", "functions"]) => Object(converse_request::REQUEST),
        (false, false) => Object(&OTHERS),
        _ => Ambiguous,
    }
}

/// Adds what follows from the kind of model: images, a ranking or an embedding.
pub(super) fn expect_by_model(content: &mut Content, _request: Value<'_>) {
    let model = content.models.first().map_or("", |model| model.as_str());
    if IMAGE_MODELS.iter().any(|sign| model.contains(sign)) {
        content.route_groups.insert(RouteGroup::Images);
        openai::expect_images(content);
    } else if model.contains("rerank") {
        content.units.insert(BilledTool::RerankQuery, 1);
        content.output_cap = Some(0);
    } else if model.contains("embed") {
        content.output_cap = Some(0);
    }
}
