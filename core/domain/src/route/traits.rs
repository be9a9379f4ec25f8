//! What the rules need to know about each route.

use super::{Route, RouteGroup};
use crate::call::Method;
use crate::ids::ModelName;

/// How a provider charges for a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Billing {
    Free,
    Tokens,
    /// Some of the route's models are priced by the token, and others by the image, the second or
    /// the like.
    TokensOrUnits,
    /// No model runs, and only fees are charged.
    Fees,
    /// Many requests, which are charged when they have run.
    Batch,
}

impl Route {
    /// The HTTP method of the route's requests.
    pub fn method(self) -> Method {
        use Route::*;
        match self {
            ListModels | GetModel | GetResponse | ListResponseItems | GetInteraction
            | GetConversation | GetConversationItems | GetCachedContent | ListCachedContents
            | GetFile | GetFileContent | ListFiles | GetBatch | GetBatchResults | ListBatches => {
                Method::Get
            }
            DeleteResponse
            | DeleteInteraction
            | DeleteConversation
            | DeleteConversationItem
            | DeleteCachedContent
            | DeleteFile
            | DeleteBatch => Method::Delete,
            UpdateCachedContent => Method::Patch,
            _ => Method::Post,
        }
    }

    /// Whether the provider only counts the request's tokens, and runs no model.
    pub fn counts_tokens(self) -> bool {
        use Route::*;
        matches!(self, CountTokens | ResponsesInputTokens | CountContentTokens | CountModelTokens)
    }

    /// Whether a request is a WebSocket message that goes to the model of the last response.
    pub fn continues_response(self) -> bool {
        self == Self::ResponsesEvent
    }

    /// Whether the answer is a model's reply to an earlier request.
    pub fn fetches_a_reply(self) -> bool {
        use Route::*;
        matches!(self, GetResponse | CancelResponse | GetInteraction | CancelInteraction)
    }

    /// Whether a request has a body. One that has a body where none belongs is refused.
    pub fn has_body(self) -> bool {
        use Route::*;
        matches!(self.method(), Method::Post | Method::Patch)
            && !matches!(self, ResponsesSocket | CancelResponse | CancelInteraction | CancelBatch)
    }

    pub(crate) fn billing(self) -> Billing {
        use Route::*;
        match self {
            Rerank | Speech | Transcriptions | Translations | ImageGenerations | ImageEdits
            | ImageVariations | InvokeModel => Billing::TokensOrUnits,
            CreateBatch | CreateMessageBatch | CreateContentBatch => Billing::Batch,
            CreateCachedContent => Billing::Tokens,
            UpdateCachedContent => Billing::Fees,
            _ if self.counts_tokens() || self.manages_objects() || !self.has_body() => {
                Billing::Free
            }
            _ => Billing::Tokens,
        }
    }

    /// Whether a request is for one model, which a list of models must be able to judge.
    pub fn is_for_a_model(self) -> bool {
        self.counts_tokens() || matches!(self.billing(), Billing::Tokens | Billing::TokensOrUnits)
    }

    /// The model that a provider uses if a request names none, where that is known.
    pub(crate) fn default_model(self) -> Option<ModelName> {
        match self {
            Self::Moderations => "omni-moderation-latest".parse().ok(),
            _ => None,
        }
    }

    /// The group that policy must turn on before the route can be used.
    pub(crate) fn group(self) -> Option<RouteGroup> {
        use Route::*;
        Some(match self {
            Speech | Transcriptions | Translations => RouteGroup::Audio,
            ImageGenerations | ImageEdits | ImageVariations => RouteGroup::Images,
            CreateConversation
            | GetConversation
            | UpdateConversation
            | DeleteConversation
            | AddConversationItems
            | GetConversationItems
            | DeleteConversationItem => RouteGroup::Conversations,
            CreateCachedContent | GetCachedContent | UpdateCachedContent | DeleteCachedContent
            | ListCachedContents => RouteGroup::CachedContents,
            UploadFile | StartUpload | ContinueUpload | GetFile | GetFileContent | DeleteFile
            | ListFiles => RouteGroup::Files,
            CreateBatch | CreateMessageBatch | CreateContentBatch | GetBatch | GetBatchResults
            | CancelBatch | DeleteBatch | ListBatches => RouteGroup::Batches,
            _ => return None,
        })
    }

    /// Whether the route exists to make, read, change or delete what a provider stores. Such a
    /// request means nothing at another provider.
    pub fn manages_objects(self) -> bool {
        use Route::*;
        match self.group() {
            Some(RouteGroup::Audio | RouteGroup::Images) => false,
            Some(_) => true,
            None => matches!(
                self,
                GetResponse
                    | CancelResponse
                    | DeleteResponse
                    | ListResponseItems
                    | GetInteraction
                    | CancelInteraction
                    | DeleteInteraction
            ),
        }
    }

    /// Whether a reply lists the objects of everyone who shares the provider's key.
    pub fn lists_objects(self) -> bool {
        matches!(self, Self::ListFiles | Self::ListBatches | Self::ListCachedContents)
    }

    /// Whether a request may name a stored object that Talon never saw. These routes were released
    /// before Talon followed such objects, and programs rely on them.
    pub(crate) fn takes_unknown_objects(self) -> bool {
        use Route::*;
        matches!(
            self,
            ChatCompletions
                | Completions
                | Embeddings
                | Responses
                | ResponsesCompact
                | ResponsesInputTokens
                | ResponsesSocket
                | ResponsesEvent
                | Messages
                | CountTokens
                | GenerateContent
                | StreamGenerateContent
                | CountContentTokens
                | ListModels
        )
    }
}
