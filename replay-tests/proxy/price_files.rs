//! Tests where prices come from: `init`, the warnings of `validate`, and an import of LiteLLM's file.

use serde_json::json;
use talon_standins::Reply;

use super::*;

/// Made-up models, in the shape of LiteLLM's entries.
fn litellm_file() -> Value {
    json!({
        "sample_spec": { "litellm_provider": "one of the providers", "input_cost_per_token": 0.0 },
        "rules": { "patterns": [] },
        "acme/small": {
            "litellm_provider": "acme", "mode": "chat",
            "input_cost_per_token": 1.5e-7, "output_cost_per_token": 6e-7,
            "input_cost_per_token_priority": 2.5e-7, "output_cost_per_token_priority": 1e-6,
            "input_cost_per_token_flex": 7.5e-8,
            "input_cost_per_token_above_200k_tokens": 3e-7,
            "search_context_cost_per_query": { "search_context_size_medium": 0.02 },
        },
        "small": { "litellm_provider": "acme", "input_cost_per_token": 1, "output_cost_per_token": 1 },
        "acme/ranged": { "litellm_provider": "acme", "mode": "chat", "tiered_pricing": [
            { "range": [0, 5000.0], "input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6 },
            { "range": [5000.0, 1e6], "input_cost_per_token": 2e-6, "output_cost_per_token": 2e-6 },
        ]},
        "acme/song": {
            "litellm_provider": "acme", "mode": "chat",
            "input_cost_per_token": 0, "output_cost_per_token": 0, "output_cost_per_image": 0.08,
        },
        "acme/speech": { "litellm_provider": "acme", "mode": "audio_speech", "input_cost_per_token": 1e-6 },
        "acme/a \"name\": {}": { "litellm_provider": "acme", "input_cost_per_token": 1e-6, "output_cost_per_token": 0 },
        "acme/odd": { "litellm_provider": "acme", "input_cost_per_token": -1, "output_cost_per_token": "1" },
        "gpt-4o-mini": { "litellm_provider": "openai", "input_cost_per_token": 1e-6, "output_cost_per_token": 0 },
        "gpt-4o": { "litellm_provider": "openai", "input_cost_per_token": 1e-6, "output_cost_per_token": 0 },
    })
}

#[tokio::test]
async fn imported_prices_lie_between_the_operators_and_the_built_in_ones() {
    let rig = proxy("{}", "").await;
    // Windows tools save JSON with a byte order mark and CRLF.
    let saved = format!("\u{feff}{:#}", litellm_file()).replace('\n', "\r\n");
    rig.site.write("litellm.json", saved).unwrap();
    let said = rig.site.run("prices import litellm.json --provider backup=acme").unwrap();
    assert_says(&said, "backup: 2 models; 4 left out");
    assert_says(&said, "openai: 2 models\nanthropic: not in the file");
    rig.reload().await;

    let cases = [
        ("backup", "small", "", 10_000, 0.0021),
        ("backup", "small", "priority", 10_000, 0.0035),
        ("backup", "small", "flex", 10_000, 0.00105),
        ("backup", "small", "", 300_000, 0.0912),
        ("backup", "ranged", "", 4000, 0.005),
        ("backup", "ranged", "", 10_000, 0.022),
        ("openai", "gpt-4o-mini", "", 10_000, 20.0),
        ("openai", "gpt-4o", "", 10_000, 0.01),
        ("openai", "gpt-5.4-mini", "", 10_000, 0.012),
    ];
    for (provider, model, tier, input, cost) in cases {
        let usage = json!({ "prompt_tokens": input, "completion_tokens": 1000 });
        rig.provider.will(Reply::json(200, &json!({ "service_tier": tier, "usage": usage })));
        text_of(rig.post(&format!("{provider}/v1/chat/completions"), &json!({ "model": model })))
            .await;
        assert_eq!(charged(&rig.settlement().await), ("reported", cost), "{model} {tier}");
    }
}

#[test]
fn a_file_that_cannot_be_imported_changes_nothing() {
    let site = site("{}", "");
    let cases = [
        ("<html>Not Found</html>".to_owned(), "", "it is not a JSON object of models"),
        ("[]".to_owned(), "", "it is not a JSON object of models"),
        (r#"{"gpt-4o": 1}"#.to_owned(), "", "it is not LiteLLM's price file"),
        (r#"{"m": {"litellm_provider": "acme"}}"#.to_owned(), "", "none of your providers"),
        (litellm_file().to_string(), "--provider opnai=acme", "opnai is not an enabled provider"),
        (litellm_file().to_string(), "--provider openai=acne", "no model of a provider named"),
    ];
    for (text, flags, message) in cases {
        site.write("litellm.json", text).unwrap();
        assert_says(failure(&site, &format!("prices import litellm.json {flags}")), message);
    }
    site.write("pricing/models.yaml", "currency: EUR").unwrap();
    assert_says(failure(&site, "prices import litellm.json"), "your price file is in EUR");
    assert!(!site.path("pricing/litellm.yaml").exists());
}

#[test]
fn validate_warns_of_a_provider_that_has_no_prices() {
    let cases = [
        ("acme: {enabled: true, base_url: 'https://acme.example'}", "{}", true),
        (
            "acme: {enabled: true, base_url: 'https://acme.example'}",
            "{acme: {inherit: openai}}",
            false,
        ),
        ("acme: {enabled: true, base_url: 'https://acme.example'}", "{acme: {models: {}}}", false),
        ("paris: {enabled: true, base_url: 'https://api.mistral.ai'}", "{}", false),
        ("azure: {enabled: true, base_url: 'https://acme.example'}", "{}", false),
        ("mistral: {enabled: true}", "{}", false),
        ("ollama: {enabled: true}", "{}", false),
    ];
    for (provider, prices, warns) in cases {
        let site = site("{}", "");
        site.edit_config("  providers:\n", &format!("  providers:\n    {provider}\n")).unwrap();
        site.write("pricing/models.yaml", format!("providers: {prices}")).unwrap();
        assert_eq!(site.run("validate").unwrap().contains("it has no prices"), warns, "{provider}");
    }
}

#[test]
fn init_makes_a_local_provider_free() {
    let cases = [
        ("--provider ollama", false, "Valid"),
        ("--provider vllm --base-url http://127.0.0.1:8000/v1", true, "Valid"),
        ("--provider vllm --base-url http://[::1]:8000", true, "Valid"),
        ("--provider rack --base-url http://rack.example --region local", true, "Valid"),
        ("--provider openai --base-url http://localhost:4000", false, "Valid"),
        ("--provider acme --base-url https://acme.example", false, "warning"),
    ];
    for (flags, writes_prices, verdict) in cases {
        let site = empty_site();
        site.run(&format!("init {flags}")).unwrap();
        let prices = site.read("pricing/models.yaml").unwrap_or_default();
        assert_eq!(prices.contains("{models: {}}"), writes_prices, "{flags}");
        assert!(site.run("validate").unwrap().starts_with(verdict), "{flags}");
    }
    assert_says(failure(&empty_site(), "init --provider acme"), "give it with --base-url");
}
