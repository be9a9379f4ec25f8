//! Checks the table against the log's vocabulary, and the lookups against what clients send.

use http::HeaderMap;
use talon_domain::call::Method;

use super::*;

/// Lists the variants as the type itself does, so that a new one cannot be left out here.
fn every_route() -> Vec<Route> {
    let schema = schemars::schema_for!(Route).to_value();
    let groups = schema["oneOf"].as_array().unwrap();
    let names = groups.iter().flat_map(|group| match group["enum"].as_array() {
        Some(names) => names.clone(),
        None => vec![group["const"].clone()],
    });
    names.map(|name| serde_json::from_value(name).unwrap()).collect()
}

#[test]
fn every_family_has_one_module() {
    for family in Family::ALL {
        let modules = families().filter(|module| module.family() == *family);
        assert_eq!(modules.count(), 1, "{family} needs one line in FAMILIES");
    }
}

#[test]
fn every_route_has_one_format() {
    let routes = every_route();
    for route in &routes {
        let formats = route_formats().filter(|format| format.route == *route);
        assert_eq!(formats.count(), 1, "{route:?} must be in one module's routes");
        assert_eq!(
            !matches!(format_of(*route).request, BodyFormat::None),
            route.has_body(),
            "{route:?}"
        );
    }
    assert_eq!(route_formats().count(), routes.len());
}

#[test]
fn no_two_routes_share_a_path() {
    for format in route_formats() {
        for pattern in format.paths {
            let path =
                pattern.replace("{id}", "x-1").replace("{any}", "v1").replace("{model}", "m");
            let located = locate(None, format.route.method(), &path, "");
            assert_eq!(located.map(|located| located.route), Some(format.route), "{path}");
        }
    }
}

#[test]
fn a_path_names_its_route_and_perhaps_its_model() {
    let leads_to = |route, model| Some(Endpoint { route, model });
    let cases = [
        ("/v1/responses", leads_to(Route::Responses, None)),
        ("/openai/v1/chat/completions", leads_to(Route::ChatCompletions, None)),
        ("/openai/deployments/eu-1/embeddings", leads_to(Route::Embeddings, Some("eu-1"))),
        ("/v1beta/models/g-2.5:countTokens", leads_to(Route::CountContentTokens, Some("g-2.5"))),
        ("/openai/deployments/../chat/completions", None),
        ("/v1beta/models/a/../b:generateContent", None),
        ("/v1beta/models/a%2Fb:generateContent", None),
        ("/v1/fine_tuning/jobs", None),
    ];
    for (path, expected) in cases {
        assert_eq!(endpoint_at(path), expected, "{path}");
    }
}

/// The pieces are those of the released paths. `Route::at` need not learn any later ones.
#[test]
#[allow(deprecated)]
fn the_domains_deprecated_parser_agrees_with_the_table() {
    let prefixes = ["", "/openai", "/v1", "/v1beta", "/v1alpha", "/v2", "/v1x", "/deployments/d-1"];
    let odd_prefixes = ["/deployments/..", "/deployments/", "/deployments", "/"];
    let prefixes = [&prefixes[..], &odd_prefixes].concat();
    let endings = "/chat/completions /completions /embeddings /responses /responses/compact \
        /responses/input_tokens /messages /messages/count_tokens /models /models/ /models/m \
        /models/m:generateContent /models/m@1:streamGenerateContent /models/m:countTokens \
        /models/:countTokens /models/.m:countTokens /models/m:n:countTokens /models/m:predict /";
    for first in &prefixes {
        // Gemini's `/v1beta/openai` is a later one.
        for second in prefixes.iter().filter(|second| (*first, **second) != ("/v1beta", "/openai"))
        {
            for ending in endings.split(' ') {
                let path = format!("{first}{second}{ending}");
                let found = endpoint_at(&path).map(|endpoint| (endpoint.route, endpoint.model));
                assert_eq!(found, Route::at(&path), "{path}");
            }
        }
    }
}

#[test]
fn only_the_model_changes_in_a_path() {
    let cases = [
        ("/v1/models/models:countTokens", Some("/v1/models/new:countTokens")),
        ("/openai/deployments/openai/responses", Some("/openai/deployments/new/responses")),
        ("/openai/deployments/old/files", None),
        ("/v1/chat/completions", None),
    ];
    for (path, expected) in cases {
        assert_eq!(path_with_model(path, &"new".parse().unwrap()).as_deref(), expected, "{path}");
    }
}

#[test]
fn a_callers_key_is_looked_for_in_a_fixed_order() {
    let headers: Vec<_> = key_headers().collect();
    assert!(headers.starts_with(&["x-api-key", "api-key", "x-goog-api-key"]), "{headers:?}");
}

#[test]
fn a_key_leaves_the_query_only_where_clients_put_it_there() {
    let query = "alt=sse&key=a%2Bb&monkey=1&key=second&key";
    let gemini = split_key_from_query(Family::Gemini, query);
    assert_eq!(gemini.key.as_deref(), Some("a+b"));
    assert_eq!(gemini.rest, "alt=sse&monkey=1&key");
    let openai = split_key_from_query(Family::OpenAi, query);
    assert_eq!(openai.key, None);
    assert_eq!(openai.rest, query);
}

/// The headers that a provider gets with the key `k`, as sorted lines.
fn authenticated(family: Family, path: &str, caller_header: &str) -> Vec<String> {
    let mut headers = HeaderMap::new();
    let mut request = UpstreamRequest {
        method: Method::Post,
        url: &format!("http://localhost{path}"),
        path: path.split('?').next().unwrap(),
        body: b"{}",
        caller_headers: &[(caller_header.into(), "the caller's key".into())],
        headers: &mut headers,
    };
    authenticate(family, &mut request, Some("k")).unwrap();
    assert!(authenticate(family, &mut request, Some("two\nlines")).is_err());
    let mut lines = Vec::new();
    for (name, value) in &headers {
        let text = value.to_str().unwrap();
        assert_eq!(value.is_sensitive(), text.ends_with('k'), "{name}");
        lines.push(format!("{name}: {text}"));
    }
    lines.sort();
    lines
}

#[test]
fn each_family_presents_the_providers_key_in_its_own_way() {
    let cases: [(_, _, _, &[&str]); _] = [
        (Family::OpenAi, "/v1/responses", "x-api-key", &["authorization: Bearer k"]),
        (Family::OpenAi, "/v1/responses", "API-Key", &["authorization: Bearer k"]),
        (Family::OpenAi, "/v1/responses?api-version=1", "api-key", &["authorization: Bearer k"]),
        (Family::OpenAi, "/openai/v1/responses", "api-key", &["authorization: Bearer k"]),
        (Family::OpenAi, "/openai/responses?a=b&api-version=1", "authorization", &["api-key: k"]),
        (Family::OpenAi, "/openai/deployments/d/embeddings", "authorization", &["api-key: k"]),
        (Family::Azure, "/v1/responses", "authorization", &["api-key: k"]),
        (Family::Anthropic, "/", "api-key", &["anthropic-version: 2023-06-01", "x-api-key: k"]),
        (Family::Gemini, "/v1/models", "authorization", &["x-goog-api-key: k"]),
    ];
    for (family, path, caller_header, expected) in cases {
        assert_eq!(authenticated(family, path, caller_header), expected, "{family} {path}");
    }
}

#[test]
fn the_families_for_runs_read_as_a_list() {
    assert_eq!(run_families_in_words(), "openai, gemini, azure or anthropic");
}
