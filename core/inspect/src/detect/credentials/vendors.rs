//! The formats of vendors' tokens. Lengths count the body, which follows the marker.
//!
//! Keys that are meant to be published, such as Stripe's `pk_live_`, are left out on purpose.

use super::format::*;
use crate::detect::rules::BuiltIn;

pub(super) static FORMATS: &[(BuiltIn, &[Format])] = &[
    (BuiltIn::ProviderKey, MODEL_PROVIDERS),
    (BuiltIn::CloudKey, CLOUDS),
    (BuiltIn::ServiceToken, SOURCE_AND_BUILD),
    (BuiltIn::ServiceToken, CHAT_AND_MAIL),
    (BuiltIn::ServiceToken, PAYMENT_AND_COMMERCE),
    (BuiltIn::ServiceToken, MONITORING_AND_SECURITY),
    (BuiltIn::ServiceToken, DATA_AND_OTHER_SERVICES),
    (BuiltIn::WebhookUrl, WEBHOOKS),
    (BuiltIn::Jwt, JWTS),
    (BuiltIn::PrivateKey, PRIVATE_KEYS),
];

const MODEL_PROVIDERS: &[Format] = &[
    token("Anthropic", "sk-ant-", URL_SAFE, 16..=ANY),
    token("OpenAI", "sk-proj- sk-svcacct- sk-admin- sk-None-", URL_SAFE, 16..=ANY),
    token("OpenAI, DeepSeek, Moonshot and others", "sk-", BASE62, 20..=ANY),
    token("LiteLLM and other gateways", "sk-", URL_SAFE, 22..=ANY).only_if_random(),
    token("OpenRouter", "sk-or-", URL_SAFE, 16..=ANY),
    token("Anyscale", "esecret_", BASE62, 26..=64),
    token("Cerebras", "csk-", BASE62, 40..=64),
    token("ElevenLabs", "sk_", HEX, 48..=48),
    token("Firecrawl", "fc-", HEX, 32..=32),
    token("Fireworks", "fw_", BASE62, 22..=32).only_if_random(),
    token("Groq", "gsk_", BASE62, 30..=ANY),
    token("Hugging Face", "hf_ api_org_", BASE62, 34..=40),
    token("Jina", "jina_", URL_SAFE, 60..=60),
    token("LangSmith", "lsv2_pt_ lsv2_sk_", URL_SAFE, 32..=48),
    token("LlamaCloud", "llx-", BASE62, 44..=52),
    token("NVIDIA", "nvapi-", URL_SAFE, 40..=ANY),
    token("Perplexity", "pplx-", BASE62, 30..=ANY),
    token("Pinecone", "pcsk_", URL_SAFE, 50..=100),
    token("Replicate", "r8_", BASE62, 37..=40),
    token("RunPod", "rpa_", BASE62, 40..=52),
    token("Tavily", "tvly- tvly-dev- tvly-prod-", BASE62, 32..=64),
    token("Together", "tgp_v1_", URL_SAFE, 43..=43),
    token("Voyage", "pa-", URL_SAFE, 43..=43).only_if_random(),
    token("Weights & Biases", "wandb_v1_", URL_SAFE, 60..=100),
    token("xAI", "xai-", BASE62, 30..=ANY),
];

const CLOUDS: &[Format] = &[
    token("AWS key id", "AKIA ASIA ABIA ACCA", UPPER, 16..=16).even_if_words(),
    token("AWS key id", "A3T", UPPER, 17..=17),
    token("AWS session", "IQoJb3JpZ2lu FwoGZXIvYXdz FQoGZXIvYXdz", BASE64, 100..=ANY),
    token("AWS AppSync", "da2-", BASE62, 26..=26),
    token("AWS Bedrock", "ABSK", BASE64, 109..=272),
    token("AWS Bedrock", "bedrock-api-key-", BASE64, 28..=ANY),
    token("Amazon MWS", "amzn.mws.", HEX_GROUPS, 36..=36),
    token("Alibaba", "LTAI", BASE62, 16..=24),
    token("Azure AD", "~", &alphanumeric_and("-_.~"), 31..=34)
        .after(DOTTED, 5..=5)
        .only_if_random(),
    token("Cloudflare", "cfk_ cfut_ cfat_", BASE62, 40..=56),
    token("Cloudflare origin CA", "v1.0-", HEX_GROUPS, 171..=171),
    token("DigitalOcean", "dop_v1_ doo_v1_ dor_v1_", HEX, 64..=64),
    token("Fly.io", "fo1_", URL_SAFE, 43..=43),
    token("Fly.io", "fm1a_ fm1r_ fm2_", ANY_BASE64, 100..=ANY),
    token("Google API", "AIza", URL_SAFE, 35..=ANY),
    token("Google OAuth", "GOCSPX-", URL_SAFE, 24..=ANY),
    token("Google OAuth", "ya29.", DOTTED, 24..=ANY),
    token("Google OAuth", "1//0", URL_SAFE, 40..=ANY).only_if_random(),
    token("Google service account", "ewogICJ0eXBlIjogInNlcnZpY2VfYWNjb3Vu", BASE64, 200..=ANY),
    token("Firebase messaging", ":APA91b", URL_SAFE, 134..=134).after(URL_SAFE, 11..=11),
    token("Heroku", "HRKU-", URL_SAFE, 36..=64),
    token("Netlify", "nfp_ nfc_ nfo_ nfu_ nfb_", BASE62, 36..=36),
    token("OpenShift", "sha256~", URL_SAFE, 43..=43),
    token("Render", "rnd_", BASE62, 28..=32).only_if_random(),
    token("Scaleway", "SCW", UPPER, 17..=17).only_if_random(),
    token("Scalingo", "tk-us-", URL_SAFE, 48..=48),
    token("Tencent", "AKID", BASE62, 32..=32),
    token("Vercel", "vcp_ vci_ vca_ vcr_ vck_", BASE62, 50..=64),
    token("Vercel", "vercel_blob_rw_", URL_SAFE, 40..=64),
    token("Yandex", "AQVN", URL_SAFE, 35..=38),
    token("Yandex", "y0_", URL_SAFE, 50..=64).only_if_random(),
    token("Yandex", "t1.", DOTTED_PADDED, 88..=ANY).with_dots(1..=2).only_if_random(),
];

const SOURCE_AND_BUILD: &[Format] = &[
    token("Artifactory", "AKCp", BASE62, 69..=69),
    token("Artifactory", "cmVmd", BASE62, 59..=59),
    token("Atlassian", "ATATT3 ATCTT3", ANY_BASE64, 100..=ANY),
    token("Bitbucket", "ATBB", BASE62, 28..=36),
    token("Bitbucket", "BBDC-", ANY_BASE64, 40..=50),
    token("Buildkite", "bkua_ bkct_ bkaa_ bkar_ bkpt_", DOTTED, 40..=ANY),
    token("CircleCI", "CCIPAT_ CCIPRJ_", URL_SAFE, 40..=80),
    token("Clojars", "CLOJARS_", BASE62, 60..=60),
    token("crates.io", "cio", BASE62, 32..=32).only_if_random(),
    token("Docker", "dckr_pat_ dckr_oat_", URL_SAFE, 27..=40),
    token("Docker Swarm", "SWMTKN-1- SWMKEY-1-", ANY_BASE64, 40..=90),
    token("GitHub", "ghp_ gho_ ghu_ ghs_ ghr_", BASE62, 30..=ANY),
    token("GitHub", "github_pat_", URL_SAFE, 20..=ANY),
    token("GitLab", "glpat- gldt- glrt- glrtr- glcbt- glptt- glft- glffct-", DOTTED, 20..=ANY),
    token("GitLab", "glimt- glagent- gloas- glsoat- glwt- GR1348941", DOTTED, 20..=ANY),
    token("Harness", "pat. sat.", DOTTED, 68..=68).with_dots(2..=3),
    token("Infracost", "ico-", BASE62, 32..=32),
    token("npm", "npm_", BASE62, 30..=ANY),
    token("NuGet", "oy2", BASE62, 43..=43),
    token("Octopus Deploy", "API-", UPPER, 26..=32).only_if_random(),
    token("Postman", "PMAK-", HEX_GROUPS, 59..=59),
    token("Prefect", "pnu_ pnb_", BASE62, 36..=36),
    token("Pulumi", "pul-", HEX, 40..=40),
    token("PyPI", "pypi-AgE", URL_SAFE, 17..=ANY),
    token("ReadMe", "rdme_", BASE62, 70..=70),
    token("RubyGems", "rubygems_", HEX, 48..=48),
    token("SonarQube", "squ_ sqp_ sqa_", BASE62, 40..=40),
    token("Sourcegraph", "sgp_ sgd_ slk_", URL_SAFE, 40..=64).only_if_random(),
    token("Terraform", ".atlasv1.", ANY_BASE64, 60..=90).after(BASE62, 14..=14),
];

const CHAT_AND_MAIL: &[Format] = &[
    token("Brevo", "xkeysib- xsmtpsib-", URL_SAFE, 81..=81),
    token("Discord", "MT Mj Mz ND NT Nj Nz OD OT", DOTTED, 57..=74)
        .with_dots(2..=3)
        .only_if_random(),
    token("Facebook", "EAAB EAAC EAAD EAAE EAAF EAAG EAAH EAAI EAAJ EAAM", BASE62, 90..=400),
    token("Facebook", "|", URL_SAFE, 27..=40).after(DECIMAL, 15..=16).only_if_random(),
    token("Mailchimp", "-us", DECIMAL, 1..=2).after(HEX, 32..=32).even_if_words(),
    token("MailerSend", "mlsn.", HEX, 64..=64),
    token("Mailgun", "key-", HEX, 32..=32),
    token("Resend", "re_", URL_SAFE, 33..=33).only_if_random(),
    token("SendGrid", "SG.", DOTTED_PADDED, 60..=70),
    token("Slack", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxo- xoxc- xoxe- xapp-", URL_SAFE, 15..=ANY),
    token("Slack", "xoxe.xoxb- xoxe.xoxp- xoxd-", &alphanumeric_and("+/=%-"), 40..=ANY),
    token("Telegram", ":A", URL_SAFE, 33..=34).after(DECIMAL, 5..=16),
    token("Twilio", "SK", HEX, 32..=32),
];

const PAYMENT_AND_COMMERCE: &[Format] = &[
    token("Duffel", "duffel_test_ duffel_live_", ANY_BASE64, 43..=43),
    token("EasyPost", "EZAK EZTK", BASE62, 54..=54),
    token("Flutterwave", "FLWSECK- FLWSECK_TEST-", URL_SAFE, 12..=40),
    token("Mercado Pago", "APP_USR-", HEX_GROUPS, 60..=80),
    token("Paddle", "pdl_live_apikey_ pdl_sdbx_apikey_", URL_SAFE, 50..=56),
    token("Plaid", "access-sandbox- access-development- access-production-", HEX_GROUPS, 36..=36),
    token("Shippo", "shippo_live_ shippo_test_", HEX, 40..=40),
    token("Shopify", "shpat_ shpca_ shppa_ shpss_ shpua_", HEX, 32..=32),
    token("Square", "sq0atp- sq0csp-", URL_SAFE, 22..=60),
    token("Square", "EAAA", URL_SAFE, 60..=60).only_if_random(),
    token("Stripe", "sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_", BASE62, 16..=ANY),
    token("Stripe and Svix", "whsec_", BASE64, 20..=ANY),
    token("WooCommerce", "cs_", HEX, 40..=40),
];

const MONITORING_AND_SECURITY: &[Format] = &[
    token("1Password", "A3-", UPPER_GROUPS, 36..=37),
    token("1Password", "ops_eyJ", ANY_BASE64, 100..=ANY),
    token("Authress", "sc_ ext_ scauth_ authress_", DOTTED_BASE64, 56..=200)
        .with_dots(3..=4)
        .only_if_random(),
    token("Axiom", "xaat- xapt-", HEX_GROUPS, 36..=36),
    token("Defined Networking", "dnkey-", ANY_BASE64, 79..=79),
    token("Doppler", "dp.pt. dp.st. dp.ct. dp.sa. dp.scim. dp.audit.", DOTTED, 40..=80),
    token("Dynatrace", "dt0c01. dt0s01. dt0s02. dt0s08. dt0s16.", DOTTED, 72..=90),
    token("Grafana", "eyJrIjoi", BASE64, 50..=ANY),
    token("Grafana", "glc_", BASE64, 32..=ANY),
    token("Grafana", "glsa_", URL_SAFE, 41..=41),
    token("Honeycomb", "hcaik_ hcxik_ hcamk_", BASE62, 26..=64),
    token("New Relic", "NRAK- NRAA- NRII- NRIQ- NRRA- NRJS-", URL_SAFE, 19..=42),
    token("PostHog", "phx_ phs_", BASE62, 40..=52),
    token("Sentry", "sntrys_", ANY_BASE64, 60..=ANY),
    token("Sentry", "sntryu_ sntrya_ sntryi_", HEX, 64..=64),
    token("Tailscale", "tskey-", URL_SAFE, 20..=ANY),
    token("Talon", "talon_agent_", HEX, 64..=64),
    token("Talon", "talon_appr_ talon_read_", DOTTED, 81..=81).with_dots(1..=2),
    token("Vault", "hvs. hvb. hvr.", URL_SAFE, 24..=ANY),
];

const DATA_AND_OTHER_SERVICES: &[Format] = &[
    token("Adafruit", "aio_", BASE62, 28..=28).only_if_random(),
    token("Adobe", "p8e-", URL_SAFE, 32..=32),
    token("Aiven", "AVNS_", URL_SAFE, 19..=24),
    token("Airtable", "pat", DOTTED, 79..=79).with_dots(1..=2).only_if_random(),
    token("Apify", "apify_api_", BASE62, 36..=36),
    token("Contentful", "CFPAT-", URL_SAFE, 43..=64),
    token("Databricks", "dapi dose", HEX_GROUPS, 32..=34),
    token("Django", "django-insecure-", &alphanumeric_and("!@#$%^&*(-_=+)"), 50..=50),
    token("Dropbox", "sl.", DOTTED_PADDED, 130..=ANY).only_if_random(),
    token("Figma", "figd_ figu_ figo_ figr_", URL_SAFE, 40..=48),
    token("Frame.io", "fio-u-", ANY_BASE64, 64..=64),
    token("HubSpot", "pat-na1- pat-na2- pat-eu1-", HEX_GROUPS, 36..=36),
    token("Intra 42", "s-s4t2ud- s-s4t2af-", HEX, 64..=64),
    token("LaunchDarkly", "api- sdk-", HEX_GROUPS, 36..=36),
    token("Linear", "lin_api_ lin_oauth_", BASE62, 40..=64),
    token("Mapbox", "sk.eyJ", DOTTED, 60..=ANY),
    token("MaxMind", "_mmk", BASE62, 0..=0).after(URL_SAFE, 36..=36),
    token("Neon", "napi_", BASE62, 64..=64),
    token("Notion", "ntn_", BASE62, 46..=46),
    token("Notion", "secret_", BASE62, 43..=43),
    token("PlanetScale", "pscale_tkn_ pscale_oauth_ pscale_pw_", DOTTED_PADDED, 32..=64),
    token("Salesforce", "5Aep861", DOTTED_PADDED, 60..=100),
    token("SettleMint", "sm_aat_ sm_pat_ sm_sat_", BASE62, 16..=16),
    token("Supabase", "sbp_", HEX, 40..=40),
    token("Supabase", "sb_secret_", URL_SAFE, 31..=31),
    token("Typeform", "tfp_", DOTTED_PADDED, 40..=64),
];

const WEBHOOKS: &[Format] = &[
    token("Discord", "discord.com/api/webhooks/ discordapp.com/api/webhooks/", URL_PATH, 40..=ANY),
    token("Feishu", "/open-apis/bot/v2/hook/", HEX_GROUPS, 36..=36),
    token("IFTTT", "/with/key/", URL_SAFE, 22..=43),
    token("Make", ".make.com/", BASE62, 32..=32),
    token("Slack", "hooks.slack.com/services/", URL_PATH, 30..=ANY),
    token("Slack", "hooks.slack.com/workflows/ hooks.slack.com/triggers/", URL_PATH, 30..=ANY),
    token("Sumo Logic", "sumologic.com/receiver/v1/http/", ANY_BASE64, 40..=ANY),
    token("Teams", "office.com/webhookb2/ office.com/webhook/", URL_PATH, 70..=ANY),
    token("Telegram", "api.telegram.org/bot", &alphanumeric_and("-_:"), 40..=52),
    token("Zapier", "hooks.zapier.com/hooks/catch/", URL_PATH, 10..=40),
];

const JWTS: &[Format] = &[
    // An encrypted token has five parts. An unsigned one has an empty third part.
    token("JWT", "eyJ", DOTTED, 17..=ANY).with_dots(2..=ANY),
    token("JWT in base64", "ZXlK", BASE64, 60..=ANY),
];

const PRIVATE_KEYS: &[Format] = &[token("age", "AGE-SECRET-KEY-1", UPPER, 58..=58)];
