//! The families of providers. Providers of one family speak the same API.

use crate::choices::choices;

choices! {
    Family {
        #[default]
        OpenAi = "openai",
        Anthropic = "anthropic",
        Gemini = "gemini",
        /// OpenAI's formats, with the key in `api-key`.
        Azure = "azure",
    }
}
