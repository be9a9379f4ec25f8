//! The paths of the first release, for a public function that is deprecated.

use super::Route;

impl Route {
    /// The route at a path below a provider's base, and the model if the path names one.
    ///
    /// It knows only the paths of the first release.
    #[deprecated(note = "use `talon_inspect::providers::endpoint_at`")]
    pub fn at(path: &str) -> Option<(Self, Option<&str>)> {
        let path = path.strip_prefix("/openai").unwrap_or(path);
        if let Some(rest) = path.strip_prefix("/deployments/") {
            let (deployment, path) = rest.split_at(rest.find('/')?);
            return Some((Self::named(path)?, Some(plain_segment(deployment)?)));
        }
        let mut versions = ["/v1beta", "/v1alpha", "/v1"].into_iter();
        let path = versions.find_map(|version| path.strip_prefix(version)).unwrap_or(path);
        let below_models = path.strip_prefix("/models/");
        let Some((model, method)) = below_models.and_then(|rest| rest.split_once(':')) else {
            return Some((Self::named(path)?, None));
        };
        let route = match method {
            "generateContent" => Self::GenerateContent,
            "streamGenerateContent" => Self::StreamGenerateContent,
            "countTokens" => Self::CountContentTokens,
            _ => return None,
        };
        Some((route, Some(plain_segment(model)?)))
    }

    fn named(path: &str) -> Option<Self> {
        Some(match path {
            "/chat/completions" => Self::ChatCompletions,
            "/completions" => Self::Completions,
            "/embeddings" => Self::Embeddings,
            "/responses" => Self::Responses,
            "/responses/compact" => Self::ResponsesCompact,
            "/responses/input_tokens" => Self::ResponsesInputTokens,
            "/messages" => Self::Messages,
            "/messages/count_tokens" => Self::CountTokens,
            "/models" => Self::ListModels,
            _ => return None,
        })
    }
}

/// A provider could read `..`, `%2F` or `\` as a way to another path than the one that was judged.
fn plain_segment(segment: &str) -> Option<&str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.@".contains(&byte);
    let starts_well = segment.starts_with(|first: char| first.is_ascii_alphanumeric());
    (starts_well && segment.bytes().all(is_plain)).then_some(segment)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[allow(deprecated)]
    fn a_path_names_its_route_and_perhaps_its_model() {
        let cases = [
            ("/v1/responses", Some((Route::Responses, None))),
            ("/openai/v1/chat/completions", Some((Route::ChatCompletions, None))),
            ("/openai/deployments/eu-1/embeddings", Some((Route::Embeddings, Some("eu-1")))),
            ("/v1beta/models/g-2.5:countTokens", Some((Route::CountContentTokens, Some("g-2.5")))),
            ("/openai/deployments/../chat/completions", None),
            ("/v1beta/models/a/../b:generateContent", None),
            ("/v1beta/models/a%2Fb:generateContent", None),
            ("/v1/files", None),
        ];
        for (path, expected) in cases {
            assert_eq!(Route::at(path), expected, "{path}");
        }
    }
}
