//! The families of providers. Providers of one family speak the same API.
//!
//! The log and the configuration need only their names. All else about a family is in its module,
//! in `talon_inspect::providers`.

use crate::choices::choices;

choices! {
    Family {
        #[default]
        OpenAi = "openai",
        Anthropic = "anthropic",
        Gemini = "gemini",
        /// OpenAI's formats, with the key in `api-key`.
        Azure = "azure",
        /// Amazon Bedrock.
        Bedrock = "bedrock",
        /// Google's Vertex AI, with Gemini's and Anthropic's formats.
        Vertex = "vertex",
    }
}
