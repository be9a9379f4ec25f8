//! Loads files as users write them, and checks the policy or the message.

mod clouds;
mod declarations;
mod detection;
mod flow;
mod log;
mod sso;

use std::fs;
use std::time::Duration;

use secrecy::ExposeSecret;
use talon_domain::{Money, PiiAction, PriceList, Tier};
use tempfile::TempDir;

use crate::*;

const CONFIG: &str = r#"
agents_dir: ./agents
gateway:
  enabled: true
  providers:
    openai:
      enabled: true
      secret_name: "openai-api-key"
      base_url: "https://api.openai.com"
  organization_policy:
    defaults: {pii_action: redact, daily_cost: 20}
    constraints:
      max_data_tier: internal
  openshell:
    enabled: true
    listen: "0.0.0.0:50051"
    tls:
      cert_file: /etc/talon/middleware.pem
      key_file: tls/key.pem
    identity:
      issuer: "openshell-gateway:<gateway_id>"
      audience: "urn:openshell:extension:middleware:talon"
      jwks_url: "https://<openshell-gateway>/.well-known/jwks.json"
    request_timeout: 10s
"#;

const AGENT: &str = r#"
agent:
  name: support
  key: { secret_name: support-talon-key }
  workload_identity:
    bindings:
      - runtime: openshell
        subject: "spiffe://openshell/sandbox/<sandbox_id>"
"#;
const SUPPORT: &str = "agents/support/agent.talon.yaml";

struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(TempDir::new().unwrap()).with(CONFIG_FILE, CONFIG).with(SUPPORT, AGENT)
    }

    fn with(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    fn sources(&self, variables: &[(&str, &str)]) -> Sources {
        let variables = [("HOME", "/home/op")].iter().chain(variables);
        let variables = variables.map(|(name, value)| (name.to_string(), value.to_string()));
        Sources::discover(Some(&self.0.path().join(CONFIG_FILE)), None, variables)
    }

    fn config(&self) -> Config {
        self.sources(&[]).load().config.unwrap()
    }

    fn shown(&self, problems: &[Problem]) -> String {
        let lines: Vec<_> = problems.iter().map(Problem::to_string).collect();
        lines.join("\n").replace(&format!("{}/", self.0.path().display()), "")
    }

    fn errors(&self) -> String {
        self.shown(&self.sources(&[]).load().config.unwrap_err())
    }

    fn warnings(&self) -> String {
        let loaded = self.sources(&[]).load();
        loaded.config.unwrap();
        self.shown(&loaded.warnings)
    }
}

fn edited(from: &str, to: &str) -> Files {
    assert!(CONFIG.contains(from));
    Files::new().with(CONFIG_FILE, CONFIG.replacen(from, to, 1))
}

fn agent_with(more: &str) -> Files {
    Files::new().with(SUPPORT, format!("{AGENT}{more}\n"))
}

#[track_caller]
fn assert_says(text: String, part: &str) {
    assert!(text.contains(part), "{text}");
}

#[test]
fn a_template_loads_with_its_blanks_and_paths_start_at_their_file() {
    let files = Files::new();
    let Config { policy, settings } = files.config();
    let openshell = settings.openshell.unwrap();
    assert_eq!(openshell.tls.unwrap().key_file, files.0.path().join("tls/key.pem"));
    assert_eq!(openshell.max_payload_bytes, 4_194_304);
    assert_eq!(policy.organization.rules.pii_action, PiiAction::Redact);
    assert_eq!(policy.organization.rules.max_tier, Some(Tier::Internal));
    assert_eq!(policy.organization.default_caps.monthly, Some(Money::whole(2000)));
    assert_eq!(policy.agents["support"].tenant.as_str(), "default");
    assert_eq!(files.warnings(), "");
}

#[test]
fn a_file_as_people_save_it_gives_the_same_policy() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let typed =
        CONFIG.replace("true", "Yes").replace("redact", "REDACT").replace("openai:", "OpenAI:");
    let variants = [
        CONFIG.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}---{CONFIG}\n\n").into_bytes(),
        utf16(&format!("\u{feff}{CONFIG}")),
        typed.replace("20", "\"20.0\"").replace("internal", "1").into_bytes(),
        format!("{CONFIG}  rate_limits:\nllm:\n").into_bytes(),
    ];
    let expected = Files::new().config().policy;
    for variant in variants {
        assert_eq!(Files::new().with(CONFIG_FILE, variant).config().policy, expected);
    }
}

#[test]
fn an_error_names_file_line_and_key() {
    let at = "talon.config.yaml:11: gateway.organization_policy.defaults";
    let cases = [
        (
            "pii_action",
            "pii_acton",
            ".pii_acton: unknown key; the nearest known key is `pii_action`",
        ),
        ("redact", "hide", ".pii_action: expected one of allow, warn, redact, block"),
        ("20", "-1", ".daily_cost: an amount is a number that is not negative, such as 20 or 0.5"),
        ("20", "$20", ".daily_cost: expected a plain number, such as 20 or 0.5"),
    ];
    for (from, to, message) in cases {
        assert_eq!(edited(from, to).errors(), format!("{at}{message}"));
    }
    let misplaced = edited("max_data_tier: internal", "session_cost: 1").errors();
    assert_says(misplaced, "is known as `gateway.organization_policy.defaults.session_cost`");
}

#[test]
fn unsound_settings_fail_the_load() {
    let constraint = "max_data_tier: internal";
    let cases = [
        (constraint, "max_daily_cost: 5", "above constraints.max_daily_cost"),
        (constraint, "allowed_models: ['*']", "leave the list out"),
        (constraint, "blocked_models: ['a, b']", "no space or comma"),
        (constraint, "blocked_models: gpt-4o", "expected a list"),
        (constraint, "allowed_providers: [nobody]", "nobody is not under gateway.providers"),
        ("daily_cost: 20", "daily_cost: 20, daily_cost: 30", "duplicate"),
        ("https://api", "https://me:secret@api", "no user name or password"),
        ("https://<", "http://<", "expected https, or http on loopback"),
        ("10s", "31s", "expected 10ms to 30s"),
        ("10s", "10", "with its unit"),
        ("./agents", "./nowhere", "cannot list agents"),
        ("agents_dir: ", "agents_dir:\u{a0}", "non-breaking space"),
        (CONFIG, "", "the file is empty"),
    ];
    for (from, to, message) in cases {
        assert_says(edited(from, to).errors(), message);
    }
    let deep = format!("a: {}", "[".repeat(100_000));
    assert_says(Files::new().with(CONFIG_FILE, deep).errors(), "talon.config.yaml");
}

#[test]
fn a_name_a_key_and_a_subject_belong_to_one_agent() {
    let second = |text: String| Files::new().with("agents/z/agent.talon.yaml", text).errors();
    assert_says(second(AGENT.into()), "agents/support/agent.talon.yaml has this name too");
    let renamed = AGENT.replace("name: support\n", "name: other\n");
    assert_says(second(renamed.clone()), ":8: agent.workload_identity.bindings.0.subject: spiffe:");
    assert_says(second(renamed.replace("<sandbox_id>", "x")), "agent support has this key too");
}

#[test]
fn hidden_directories_are_skipped_and_near_misses_are_named() {
    let files = Files::new().with("agents/.old/agent.talon.yaml", AGENT);
    let warnings = files.with("agents/b/agent.talon.yml", AGENT).warnings();
    assert_eq!(warnings, "agents/b/agent.talon.yml: skipped: name it agent.talon.yaml");
}

#[test]
fn a_key_of_the_go_talon_warns_if_inert_and_fails_if_a_control() {
    assert_says(edited("enabled: true", "mode: enforce").warnings(), ":4: gateway.mode: ignored");
    assert_says(
        edited("enabled: true", "mode: shadow").errors(),
        ":4: gateway.mode: this Talon cannot",
    );
    assert_says(agent_with("memory: {enabled: true}").warnings(), "memory: ignored");
    let hours =
        |enabled| agent_with(&format!("policies: {{time_restrictions: {{enabled: {enabled}}}}}"));
    assert_says(hours(false).warnings(), "policies.time_restrictions: ignored");
    assert_says(hours(true).errors(), "policies.time_restrictions: this Talon cannot enforce");
}

#[test]
fn recognizers_are_checked_at_load() {
    let with =
        |keys: &str| agent_with(&format!("policies: {{data_classification: {{{keys}}}}}")).errors();
    assert_says(with("enabled_entities: [PERSON]"), "no recognizer finds person");
    let custom = |pattern| {
        with(&format!(
            "custom_recognizers: [{{name: n, supported_entity: E, patterns: [{pattern}]}}]"
        ))
    };
    assert_says(custom("{regex: '('}"), "custom_recognizers.0");
    assert_says(custom("{regex: a+, score: 0.3}"), "from 0.15 with context");
}

#[test]
fn the_price_file_overrides_model_by_model() {
    let providers = "providers:\n    azure: {enabled: true, base_url: 'https://a.example'}
    local: {enabled: true, base_url: 'http://b.example'}";
    let prices = "providers:
  openai: {models: {gpt-4o: {input_per_1m: 1, output_per_1m: 2}}}
  azure: {inherit: openai}
  local: {models: {}}";
    let policy =
        edited("providers:", providers).with("pricing/models.yaml", prices).config().policy;
    let PriceList::Models(models) = &policy.providers["openai"].prices else { panic!() };
    assert_eq!(models["gpt-4o"].rates.cache_read, Money::whole(1));
    assert_eq!(models["gpt-4o-mini"].rates.input.to_string(), "0.15");
    assert_eq!(policy.providers["azure"].prices, policy.providers["openai"].prices);
    assert_eq!(policy.providers["local"].prices, PriceList::Free);

    let with_prices = |text| Files::new().with("pricing/models.yaml", text);
    assert_says(with_prices("providers: {openai: {inherit: openai}}").errors(), "in a circle");
    assert_says(with_prices("currency: USD.").errors(), "expected three letters");
    assert_says(with_prices("currency: EUR").warnings(), "no price for it");
}

#[test]
fn variables_override_keys_and_a_broken_file_still_names_its_data() {
    let files = Files::new().with(CONFIG_FILE, format!("data_dir: state\n{CONFIG}  oops: [\n"));
    assert_eq!(files.sources(&[]).installation().unwrap().data_dir, files.0.path().join("state"));
    let sources = files.sources(&[("TALON_DATA_DIR", "~/x")]);
    assert_eq!(sources.installation().unwrap().data_dir.to_str(), Some("/home/op/x"));

    let interval = |value| {
        let loaded = Files::new().sources(&[("TALON_AGENTS_RELOAD_INTERVAL", value)]).load();
        loaded.config.ok().map(|config| config.settings.reload_interval)
    };
    assert_eq!(interval("0"), Some(None));
    assert_eq!(interval("5ms"), Some(Some(Duration::from_secs(1))));
    assert_eq!(interval("1h30m"), Some(Some(Duration::from_secs(5400))));
    assert_eq!(interval("-1s"), None);
}

const MISTAKE: &str = "gateway:\n  oops: [\n";

fn installation_of(config: impl AsRef<[u8]>) -> Result<Installation, Problem> {
    let files = Files::new().with(CONFIG_FILE, config);
    assert!(files.sources(&[]).read_config().is_err(), "the file must be broken");
    files.sources(&[]).installation()
}

#[test]
fn a_broken_file_names_its_data_however_that_is_written() {
    let spellings = [
        "data_dir:\n  /srv/talon",
        "\"data_dir\": '/srv/talon' # not data_dir: /old",
        "data_dir: >-\n  /srv/talon",
        "---\n# data_dir: [/old\ndata_dir: /srv/talon",
        "log_level: info\n  data_dir: /srv/talon",
        "log_level: info\n\tdata_dir: /srv/talon",
        "data_dir: /srv/talon\n  stray: [",
        "data_dir: /srv/talon\ndata_dir: /srv/talon",
        "note: |\n  data_dir: /elsewhere\ndata_dir: /srv/talon",
    ];
    for spelling in spellings {
        for text in [format!("{spelling}\n{MISTAKE}"), format!("{MISTAKE}{spelling}\n")] {
            let data_dir = installation_of(&text).map(|found| found.data_dir);
            assert_eq!(data_dir, Ok("/srv/talon".into()), "{text}");
        }
    }
    let text = format!("\u{feff}data_dir: /srv/talon\r\n{MISTAKE}");
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(installation_of(utf16).unwrap().data_dir.to_str(), Some("/srv/talon"));
    assert_eq!(installation_of(MISTAKE).unwrap().data_dir.to_str(), Some("/home/op/.talon"));
}

#[test]
fn a_broken_file_names_its_database_however_that_is_written() {
    let spellings = [
        "log:\n  postgres_url: postgres://db/t",
        "log:  {disk_reserve_mb: 1, postgres_url: 'postgres://db/t'}",
        "log: {\n  postgres_url: postgres://db/t,\n  disk_reserve_mb: 1\n  }",
        "log:\n  disk_reserve_mb: [\n  postgres_url: postgres://db/t",
    ];
    for spelling in spellings {
        let installation = installation_of(format!("{spelling}\n{MISTAKE}")).unwrap();
        let url = installation.postgres_url.as_ref().map(ExposeSecret::expose_secret);
        assert_eq!(url, Some("postgres://db/t"), "{spelling}");
    }
}

#[test]
fn a_setting_that_the_mistake_hides_is_named_and_never_guessed() {
    let cases: [(&[u8], &str); 7] = [
        (b"data_dir /srv/talon", "data_dir"),
        (b"data_dir:\n  '/srv/talon", "data_dir"),
        (b"data_dir: /srv/a\ndata_dir: /srv/b", "data_dir"),
        (b"data_dir: /srv/caf\xE9", "data_dir"),
        (b"signing_key: \"typed-secret", "signing_key"),
        (b"log: {\n  postgres_url: postgres://typed-secret@db/t,", "postgres_url"),
        (b"log:\n  postgres_url: *typo", "postgres_url"),
    ];
    for (written, key) in cases {
        let files = Files::new().with(CONFIG_FILE, [written, b"\n", MISTAKE.as_bytes()].concat());
        let variable = format!("TALON_{}", key.to_uppercase());
        let message = files.sources(&[]).installation().unwrap_err().message;
        assert!(!message.contains("typed-secret"), "{message}");
        assert_says(
            message,
            &format!("`{key}` cannot be read, so mend the file or set {variable}"),
        );
        files.sources(&[(&variable, "/given")]).installation().unwrap();
    }
}

#[test]
fn a_file_that_a_failed_save_has_emptied_still_leads_to_the_default_log() {
    let files = Files::new().with(CONFIG_FILE, "");
    let installation = files.sources(&[("HOME", "/home/ana")]).installation().unwrap();
    assert_eq!(installation.data_dir, std::path::Path::new("/home/ana/.talon"));
}

const REFUND: &str = "actions:
  definitions:
    refund:
      input_schema:
        type: object
        additionalProperties: false
        required: [amount]
        properties: {amount: {type: number, maximum: 100.00000000000000000001}, memo: {const: '7'}}
      review: {fields: [amount], non_material: [memo]}
      destination: {url: 'https://erp.example/r?key=k', success: {status_codes: [201]}}
policies:
  approvals:
    rules: {all: {actions: [refund], approver_groups: [finance]}}
    argument_rules:
      big: {actions: ['ref*'], argument: amount, type: decimal, operator: gt, value: 50.10, effect: deny}";

#[test]
fn a_schema_and_a_rule_keep_their_numbers_and_a_query_stays_out_of_the_policy() {
    let Config { policy, settings } = agent_with(REFUND).config();
    let agent = &policy.agents["support"];
    let definition = &agent.actions["refund"].definition;
    assert_eq!(agent.rules.approvals.rules["big"].condition.as_ref().unwrap().value, "50.10");
    assert_eq!(definition.target.id(), "http:POST https://erp.example/r");
    assert_eq!(settings.queries["support"]["refund"], "key=k");

    let schema = InputSchema::compile(&definition.schema).unwrap();
    let fits = |json| schema.check(&talon_domain::Arguments::parse(json).unwrap()).is_ok();
    assert!(fits(r#"{"amount":100.00000000000000000001,"memo":"7"}"#));
    assert!(!fits(r#"{"amount":100.00000000000000000002}"#) && !fits(r#"{"amount":1,"memo":7}"#));
}

#[test]
fn a_catalog_that_would_lose_a_control_fails_the_load() {
    let cases = [
        (
            "[refund]",
            "[refund, refnud]",
            "rules.all: `refnud` matches none of this agent's actions",
        ),
        ("approver_groups", "aprover_groups", "the nearest known key is `approver_groups`"),
        ("maximum", "maximun", "`maximun` is not a keyword"),
        ("additionalProperties: false", "title: open", "additionalProperties: false"),
        ("{const: '7'}", "{$ref: 'https://example.org/s.json'}", "must point inside"),
        ("{const: '7'}", "{$id: x}", "`$id` is not a keyword"),
        ("required: [amount]", "required: []", "reads `amount`, which the schema must require"),
        (", non_material: [memo]", "", "name each of these exactly once: amount, memo"),
        ("non_material", "masked", "a reviewer sees exact values"),
        ("https://erp", "http://erp", "expected https, or http on loopback"),
        ("[201]", "[302]", "2xx"),
        ("type: decimal", "type: integer", "not an integer"),
        ("type: decimal", "type: string", "only numbers can be ordered"),
        (
            "rules: {",
            "rules: {two: {actions: ['*'], approver_groups: [legal]}, ",
            "different approver_groups",
        ),
    ];
    for (from, to, message) in cases {
        assert_says(agent_with(&REFUND.replacen(from, to, 1)).errors(), message);
    }
}

fn with_network(block: &str) -> Files {
    edited("gateway:\n", &format!("network: {{{block}}}\ngateway:\n"))
}

fn with_headers(map: &str) -> Files {
    edited("      secret_name:", &format!("      headers: {{{map}}}\n      secret_name:"))
}

#[test]
fn the_network_block_is_checked_and_its_password_is_never_shown() {
    let cases = [
        ("proxy_url: 'socks5://u:hunter2@p:1'", "network.proxy_url: expected an http or https"),
        ("proxy_url: 'http://u:1/hunter2@p'", "percent-encode"),
        ("proxy_url: ''", "network.proxy_url: expected"),
        ("no_proxy: [a.test, 'b.test,c.test']", "network.no_proxy.1: expected a domain"),
        ("no_proxy: ['https://a.test']", "network.no_proxy.0: expected a domain"),
        ("no_proxy: [10.0.0.0/33]", "network.no_proxy.0: expected a domain"),
        ("ca_file: absent.pem", "network.ca_file: cannot read absent.pem"),
        ("ca_file: agents", "agents is not a file"),
        ("ca_file: talon.config.yaml", "holds no certificate in PEM"),
        ("ca_file: cut.pem", "cut.pem holds a certificate that cannot be read"),
    ];
    let cut = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n";
    for (block, expected) in cases {
        let errors = with_network(block).with("cut.pem", cut).errors();
        assert!(!errors.contains("hunter2"), "{errors}");
        assert_says(errors, expected);
    }
    let config = with_network("proxy_url: 'u:hunter2@p:3128'").config();
    assert_says(format!("{:?}", config.settings.network), "Url(http://p:3128)");
    assert_eq!(config.policy, Files::new().config().policy);
}

#[test]
fn fixed_headers_are_checked_and_stay_out_of_the_policy() {
    let cases = [
        ("'X-Org: hunter2': ''", "openai.headers: a header's name"),
        (r#"X-Org: "hunter2\nX: y""#, "headers.X-Org: expected one line"),
        ("X-Org: hunter2é", "headers.X-Org: expected one line"),
        ("Host: hunter2", "headers.Host: this header describes the connection"),
        ("Accept-Encoding: ''", "headers.Accept-Encoding: this header describes"),
        ("Authorization: hunter2", "put the key in the vault"),
        ("X-Goog-Api-Key: hunter2", "put the key in the vault"),
        ("X-Org: hunter2, x-org: ''", "another letter case"),
    ];
    for (map, expected) in cases {
        let errors = with_headers(map).errors();
        assert!(!errors.contains("hunter2"), "{errors}");
        assert_says(errors, expected);
    }
    let config = with_headers("X-Org: hunter2, X-Id: 007, X-Empty: '', X-Null: ").config();
    assert!(!format!("{config:?}").contains("hunter2"));
    assert_eq!(config.policy, Files::new().config().policy);
    let fixed = &config.settings.proxy.unwrap().headers["openai"];
    let expected = [("x-empty", ""), ("x-id", "007"), ("x-null", ""), ("x-org", "hunter2")];
    assert_eq!(fixed.iter().collect::<Vec<_>>(), expected);
}

#[test]
fn the_proxy_waits_as_long_as_the_sdks_do() {
    let Proxy { head, whole_reply, idle, .. } = Files::new().config().settings.proxy.unwrap();
    assert_eq!([head, whole_reply, idle], [Duration::from_secs(600); 3]);
}

#[test]
fn mistral_is_not_asked_for_a_streams_usage_unless_the_file_says_so() {
    let cases = [
        ("mistral", "", false),
        ("eu", "base_url: 'https://api.mistral.ai/v1'", false),
        ("code", "base_url: 'https://Codestral.Mistral.ai'", false),
        ("mistral", "inject_stream_usage: true", true),
        ("other", "base_url: 'https://notmistral.ai'", true),
    ];
    for (name, more, expected) in cases {
        let block = format!("  providers:\n    {name}: {{enabled: true, {more}}}\n");
        let policy = edited("  providers:\n", &block).config().policy;
        assert_eq!(policy.providers[name].asks_for_usage, expected, "{name} {more}");
    }
}

#[test]
fn providers_that_share_a_host_are_warned_of_only_if_sandboxes_are_served() {
    let twin = "  providers:\n    twin: {enabled: true, secret_name: k, base_url: 'https://api.openai.com/eu'}\n";
    let config = CONFIG.replacen("  providers:\n", twin, 1);
    let warning = "openai has its host, so a sandbox's calls are denied";
    assert!(Files::new().with(CONFIG_FILE, &config).warnings().contains(warning));
    let off =
        config.replacen("  openshell:\n    enabled: true", "  openshell:\n    enabled: false", 1);
    assert_eq!(Files::new().with(CONFIG_FILE, off).warnings(), "");
}
