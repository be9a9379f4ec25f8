//! The clouds' providers, and the names for models.

use talon_cloud::{CredentialSource, IS_FULL_BUILD};
use talon_domain::policy::Provider;

use super::*;

const BEDROCK: &str =
    "api_family: bedrock, base_url: 'https://bedrock-runtime.eu-west-3.amazonaws.com'";

fn with_cloud(keys: &str) -> Files {
    edited("  providers:\n", &format!("  providers:\n    cloud: {{enabled: true, {keys}}}\n"))
}

fn cloud(keys: &str) -> Provider {
    with_cloud(keys).config().policy.providers.remove("cloud").unwrap()
}

fn input_price(provider: &Provider, model: &str) -> String {
    let PriceList::Models(models) = &provider.prices else { panic!("it is not free") };
    models[model].rates.input.to_string()
}

#[test]
fn a_bedrock_api_key_needs_no_region_and_no_feature() {
    let files = with_cloud("api_family: bedrock, base_url: 'http://127.0.0.1:1', secret_name: key");
    assert_eq!(files.warnings(), Files::new().warnings());
    let Config { policy, settings } = files.config();
    assert_eq!(settings.proxy.unwrap().credentials, [].into());
    assert_eq!(input_price(&policy.providers["cloud"], "anthropic.claude-sonnet-4-6"), "3.00");
}

#[test]
fn a_signature_takes_its_region_from_the_url_or_the_build_says_what_it_lacks() {
    let files = with_cloud(&format!("{BEDROCK}, auth: {{type: aws_environment}}"));
    if !IS_FULL_BUILD {
        return assert_says(files.errors(), "--features full");
    }
    let credentials = files.config().settings.proxy.unwrap().credentials;
    assert!(
        matches!(&credentials["cloud"], CredentialSource::Aws(aws) if aws.region == "eu-west-3")
    );
}

#[test]
fn a_vertex_location_gives_the_address_and_the_price() {
    for (location, url, price) in [
        ("Europe-West1", "https://europe-west1-aiplatform.googleapis.com", "3.30"),
        ("eu", "https://aiplatform.eu.rep.googleapis.com", "3.30"),
        ("global", "https://aiplatform.googleapis.com", "3.00"),
    ] {
        let provider = cloud(&format!("api_family: vertex, project: acme, location: {location}"));
        assert_eq!((&*provider.url, &*input_price(&provider, "claude-sonnet-4-6")), (url, price));
    }
    let with_version =
        cloud("api_family: vertex, base_url: 'https://aiplatform.googleapis.com/v1/'");
    assert_eq!(with_version.url, "https://aiplatform.googleapis.com");
}

#[test]
fn a_clouds_block_that_cannot_work_names_its_fault() {
    let cases: [(String, &str); _] = [
        ("api_family: bedrock".into(), "bedrock-runtime.us-east-1"),
        (
            "api_family: bedrock, base_url: 'http://h', auth: {type: aws_container}".into(),
            "auth.aws_region",
        ),
        (format!("{BEDROCK}, auth: {{type: aws_keys}}"), "needs a vault entry"),
        (
            format!("{BEDROCK}, auth: {{type: aws_container}}, secret_name: key"),
            "takes no vault entry",
        ),
        (format!("{BEDROCK}, auth: {{type: aws_container, profile: prod}}"), "auth.profile"),
        (format!("{BEDROCK}, project: acme, location: eu"), "api_family: vertex"),
        ("api_family: vertex, project: acme".into(), "needs `location`"),
        ("api_family: vertex, project: My Project, location: eu".into(), "the project's id"),
        (
            "api_family: vertex, base_url: 'https://h/v1/projects/p/locations/eu'".into(),
            "set `project`",
        ),
        (
            "base_url: 'http://h', secret_name: key, auth: {type: entra_client_secret}".into(),
            "auth.tenant_id",
        ),
    ];
    for (keys, words) in cases {
        assert_says(with_cloud(&keys).errors(), words);
    }
}

#[test]
fn a_names_targets_are_checked() {
    let with_targets = |targets: &str| {
        let providers = "  providers:\n    paused: {enabled: false}\n";
        edited(
            "  providers:\n",
            &format!("  models: {{fast: {{targets: [{targets}]}}}}\n{providers}"),
        )
    };
    let target = "{provider: OpenAI, model: gpt-4o}";
    assert_says(with_targets("").errors(), "1 to 16 targets");
    assert_says(
        with_targets("{provider: north, model: m}").errors(),
        "north is not under gateway.providers",
    );
    assert_says(with_targets(&format!("{target}, {target}")).errors(), "listed already");

    let files = with_targets(&format!("{{provider: 'paused', model: m}}, {target}"));
    assert_says(files.warnings(), "paused is not enabled");
    let targets = &files.config().policy.models["fast"].targets;
    assert_eq!((targets.len(), targets[0].provider.as_str(), targets[0].weight), (1, "openai", 1));
}

#[test]
fn a_target_at_vertex_is_claude_or_names_its_publisher() {
    let with_model = |model: &str| {
        let models = format!("{{fast: {{targets: [{{provider: cloud, model: {model}}}]}}}}");
        let vertex = "{enabled: true, api_family: vertex, project: acme, location: global}";
        edited(
            "  providers:\n",
            &format!("  models: {models}\n  providers:\n    cloud: {vertex}\n"),
        )
    };
    assert_says(with_model("gemini-2.5-flash").errors(), "needs its publisher");
    for model in ["google/gemini-2.5-flash", "claude-sonnet-4-6"] {
        let targets = &with_model(model).config().policy.models["fast"].targets;
        assert_eq!(targets[0].model.as_str(), model);
    }
}
