//! The provider routes that Talon can read, as the log names them.
//!
//! Each route's path and format are in its family's module, in `talon_inspect::providers`.

mod released_paths;
mod traits;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::traits::Billing;
use crate::choices::choices;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    ChatCompletions,
    Completions,
    Embeddings,
    Responses,
    ResponsesCompact,
    ResponsesInputTokens,
    /// The request that opens a WebSocket.
    ResponsesSocket,
    /// A message on it that starts no response.
    ResponsesEvent,
    Messages,
    CountTokens,
    GenerateContent,
    StreamGenerateContent,
    CountContentTokens,
    ListModels,
    GetModel,

    Converse,
    ConverseStream,
    InvokeModel,
    InvokeModelStream,
    /// Bedrock's count of the tokens in a request for any of the four routes above.
    CountModelTokens,

    EmbedContent,
    /// The embeddings of Vertex AI.
    Predict,
    Moderations,
    Rerank,
    Speech,
    Transcriptions,
    Translations,
    ImageGenerations,
    ImageEdits,
    ImageVariations,

    GetResponse,
    CancelResponse,
    DeleteResponse,
    ListResponseItems,
    Interactions,
    GetInteraction,
    CancelInteraction,
    DeleteInteraction,

    CreateConversation,
    GetConversation,
    UpdateConversation,
    DeleteConversation,
    AddConversationItems,
    GetConversationItems,
    DeleteConversationItem,

    CreateCachedContent,
    GetCachedContent,
    UpdateCachedContent,
    DeleteCachedContent,
    ListCachedContents,

    UploadFile,
    /// Opens one of Gemini's uploads, whose bytes follow in one or more pieces.
    StartUpload,
    ContinueUpload,
    GetFile,
    GetFileContent,
    DeleteFile,
    ListFiles,

    /// OpenAI's batch, whose requests are in a file.
    CreateBatch,
    /// Anthropic's batch, whose requests are in its body.
    CreateMessageBatch,
    /// Gemini's batch, whose requests are in either.
    CreateContentBatch,
    GetBatch,
    GetBatchResults,
    CancelBatch,
    DeleteBatch,
    ListBatches,
}

choices! {
    /// Routes that store data at a provider, or whose content Talon cannot read. Each group is off
    /// until policy turns it on.
    RouteGroup {
        #[default]
        Audio = "audio",
        /// Responses and interactions that go on after their request has been answered.
        Background = "background",
        Batches = "batches",
        CachedContents = "cached_contents",
        Conversations = "conversations",
        Files = "files",
        Images = "images",
        /// Gemini's interactions, unless they set `store` to false.
        Interactions = "interactions",
    }
}
