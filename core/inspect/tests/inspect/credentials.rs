//! Credentials that their shape or their place gives away, and the code that looks like them.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use talon_domain::route::Route;
use talon_inspect::Detectors;

use crate::{redact, redact_text, streams};

/// Each secret is between `«` and `»`. [`assemble`] makes up the parts in `‹` and `›`.
const FOUND: &[(&str, &[&str])] = &[
    (
        "PROVIDER_KEY",
        &["«hf_‹34›»", r"a\n«gsk_‹52›»", "OPENAI_API_KEY=«sk-proj-‹120›»", "«‹hex32›.‹16›»"],
    ),
    (
        "CLOUD_KEY",
        &[
            "use «‹52›JQQJ99‹26›» here",
            "secret «abc8Q~‹34›».",
            "«dop_v1_‹hex64›»",
            "AccountKey=«‹86›==»;EndpointSuffix=core",
        ],
    ),
    (
        "SERVICE_TOKEN",
        &[
            "«talon_agent_‹hex64›»",
            "Use «talon_appr_‹hex16›.‹hex64›».",
            "«talon_read_‹hex16›.‹hex64›»",
            "«110201543:AA‹33›»",
            "«‹hex32›-us21»",
            "«‹14›.atlasv1.‹67›»",
            "«SG.‹22›.‹43›»",
            "«acme_live_‹32›»",
            "«AstraCS:‹24›:‹hex64›»",
            "shop:«production.‹hex56›»",
            "https://x-access-token:«ghs_‹36›»@github.com/a/b",
        ],
    ),
    (
        "WEBHOOK_URL",
        &[
            "https://discord.com/api/webhooks/«1/‹68›»",
            "(https://acme.webhook.office.com/webhookb2/«‹hex32›@‹hex32›/IncomingWebhook/‹hex32›»)",
        ],
    ),
    (
        "LABELLED_SECRET",
        &[
            "DB_PASSWORD=«hunter2hunter2»\nDB_PORT=5432",
            "export PGPASSWORD='«correcthorse»'",
            r#"DB_PASSWORD="«correct horse 9 battery»" ./run"#,
            "WIFI_PASS='«Blue Whale 2031!»'",
            r#"password: "«correct horse battery staple»""#,
            r#"smtp_password = '«My d0gRex barks»'"#,
            r#"body="{\"password\":\"«correct horse 9 battery»\"}""#,
            r"DB_PASSWORD='«k7\Qp2!zR9»'",
            r#"password: "«k7Qp2\"z!R9\\»", port: 1"#,
            "Cookie: _shop_session=«‹hex32›»; theme=dark",
            "ConvertTo-SecureString '«Tr0ub4dor&3»' -AsPlainText",
            "snmp-server community «Tr0ub4dor&3» RW",
            "enable password «Tr0ub4dor&3»",
            "schtasks /create /ru ana /rp «Tr0ub4dor&3»",
            "PsExec.exe -u ana -p «Tr0ub4dor&3» cmd",
            "mvn -Dsonar.login=«‹hex40›» verify",
            "vault operator unseal «‹44›»",
            "BUNDLE_GEMS__EXAMPLE__COM=ana:«Tr0ub4dor&3»",
            r#"requests.get(url, auth=("ana", "«Tr0ub4dor&3»"))"#,
            r#"new NetworkCredential(user, "«Tr0ub4dor&3»");"#,
            "HTTPBasicAuth('ana', '«‹24›»')",
            r#"client.setAuth("«‹32›»")"#,
            "SMTP_PASS=«contraseña7»",
            "DB_PASSWORD=«‹8›(x7[‹8›»",
            "The API key is «‹hex32›».",
            "/get?token=«‹32›»&verbose",
            "sort_key=name|api_key=«‹32›» ‹200›",
            "password: «s3cret_pass_99x»",
            "ACME_API_KEY=«‹hex32›»",
            "AWS_SESSION_TOKEN=«‹300›/‹40›+‹60›==»",
            "TALON_ADMIN_KEY=«‹hex64›»",
            "${DB_PASSWORD:-«Tr0ub4dor&3»}",
            r#"got {"client_secret": "«‹32›»", "a": 1}"#,
            r#"body="{\"password\":\"«Tr0ub4dor&3»\"}""#,
            "db:\n  password: «hunter2hunter2»\n  port: 1",
            "token: >-\n  «‹40›»\n",
            "- name: DB_PASSWORD\n  value: \"«Tr0ub4dor&3»\"",
            r#"<add key="ApiKey" value="«‹24›»"/>"#,
            "<password>«Tr0ub4dor&3»</password>",
            "spring.datasource.password = «Summer2031!»",
            r#"const API_KEY: &str = "«‹32›»";"#,
            "'api_token' => '«‹32›»',",
            r#"headers["X-Api-Key"] = "«‹32›»""#,
            "define('DB_PASSWORD', '«Tr0ub4dor&3»');",
            r#"user.setPassword("«Tr0ub4dor&3»");"#,
            "deploy --token «‹32›» --password=«correcthorse»",
            "GET /v1/items?api_key=«‹32›»&page=2",
            "Authorization: Bearer «‹40›»",
            "curl -H 'Authorization: Basic «YW5hOlRyMHViNGRvciYz»'",
            "curl -u ana:«correcthorse» https://example.org",
            "curl --user '«‹32›»:' https://example.org",
            "mysql -uroot -p«Tr0ub4dor&3» shop",
            "machine example.org login ana password «hunter2hunter2»",
            "//registry.example.org/:_authToken=«‹36›»",
            r#"see {"auths": {"example.org": {"auth": "«YW5hOlRyMHViNGRvciYz»"}}}"#,
            "Server=db;User Id=sa;Password=«Tr0ub4dor&3»;Encrypt=true",
            "CREATE USER ana IDENTIFIED BY '«Tr0ub4dor&3»';",
            "My password is «hunter2hunter2».",
            "password: «Xk9mQ2(vL7pRw4z»",
            "password: «Xk9mQ2[vL7pRw4z» # rotated",
            "password: «PVYz7exBHAg2RaSHAWyd»",
            "DB_PASSWORD=«k8Jd;2mQp,x7Lw»",
            "DB_PASSWORD=«Xk9mQ2vL<7pRw4z»",
            "DB_PASSWORD=«>Xk9mQ2vL7pRw4z»",
            r#"DB_PASSWORD="«etoUa%s2SFQNO6Q&b8tb»""#,
            "DB_PASSWORD=«‹24›»;./run",
            "{user: ana, password: «Xk9mQ2(vL7pRw4z»}",
            "<i>password: «Xk9mQ2(vL7pRw4z»</i>",
            "<password>«Xk9mQ2(vL7pRw4z»</password>",
            "Server=db;Password=«Xk9mQ2(vL7pRw4z»;",
            "Password=«Xk9mQ2(vL7pRw4z»;User Id=sa",
            "/login?password=«Xk9mQ2(vL7pRw4z»&n=1",
            "ENV DB_PASSWORD «Tr0ub4dor-x9Qz»",
            "Passwort: «Tr0ub4dor-x9Qz»",
            "Kennwort: «Tr0ub4dor-x9Qz»",
            "Mot de passe : «Tr0ub4dor-x9Qz»",
            "Contraseña: «Tr0ub4dor-x9Qz»",
            "senha: «Tr0ub4dor-x9Qz»",
            "DB_SENHA=«Tr0ub4dor-x9Qz»",
            "wachtwoord: «Tr0ub4dor-x9Qz»",
            "Hasło: «Tr0ub4dor-x9Qz»",
            "Cookie: session=«‹40›»",
            "Set-Cookie: session=«‹40›»; Path=/; HttpOnly",
            "Cookie: theme=dark; connect.sid=«s%3A‹32›.‹43›»",
            "redis-cli -h cache -a «Tr0ub4dor-x9Qz» ping",
            "Key         Value\n---         -----\npassword    «Tr0ub4dor-x9Qz»\nusername    ana",
            "environment:\n  POSTGRES_PASSWORD: «correcthorsebatterystaple»\n",
            r#"~ password = "«Tr0ub4dor-x9Qz»" -> "«Xk9mQ2(vL7pRw4z»""#,
            r#"~ password   = "changeme" -> "«Tr0ub4dor-x9Qz»""#,
            r#"data:
  db: «VHIwdWI0ZG9yJjM=»
kind: Secret
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"v1","data":{"db":"«VHIwdWI0ZG9yJjM=»","user":"YWRtaW4="},"kind":"Secret"}"#,
            "$ get\n{\n  \"data\": {\n    \"db\": \"«VHIwdWI0ZG9yJjM=»\"\n  },\n  \"kind\": \"Secret\"\n}",
            r#"got "{\"data\":{\"db\":\"«VHIwdWI0ZG9yJjM=»\"},\"kind\":\"Secret\"}\n""#,
            r#"got {"kind":"Secret","stringData":{"note":"a b","db":"«correcthorse»"}}"#,
            "data:\n  user: YWRtaW4=\n  db: «VHIwdWI0ZG9yJjM=»\nkind: Secret",
            "kind: Secret\nstringData:\n  db: «correcthorse»\ntype: Opaque",
        ],
    ),
    (
        "URL_PASSWORD",
        &[
            "postgres://app:«correcthorse»@db/shop",
            "redis://:«‹32›»@cache:6379/0",
            "postgres://app:«Xk9<mQ2@v)L7?pRw4z»@db/shop?as=a@b",
            "app:«Tr0ub4dor-x9Qz»@tcp(db:3306)/shop",
            "DSN=app:«Xk9!mQ2#vL7:pRw4z»@tcp(db)/shop",
            "jdbc:oracle:thin:scott/«Tr0ub4dor-x9Qz»@db",
            "DATABASE_URL=mysql://app:«Tr0ub!4d@r»@db.example.com/shop",
            "amqp://app:«‹12›/‹12›+A»@mq.example.com",
            "https://«‹hex32›»@o1.ingest.example.io/7",
        ],
    ),
    (
        "PRIVATE_KEY",
        &[
            "Public-Lines: 1\n‹64›\n«Private-Lines: 2\n‹64›\n‹8›\nPrivate-MAC: ‹hex64›»\n",
            "client-key-data: «LS0tLS1CRUdJTiBSU0EgUFJJVkFURSBLRVktLS0tLQpN‹400›»\nuser: a",
            "«LS0tLS1CRUdJTiBSU0EgUFJJVkFURSBLRVktLS0tLQpN‹32›\n‹76›\n‹8›»\nnext: line",
        ],
    ),
];

const LEFT_ALONE: &[&str] = &[
    "hf_transportFormatCombinationSetOfChannel",
    "hf_averyveryverylongidentifierinlowercase",
    "npm_packageConfigurationDirectoryResolver",
    "sk_live_connectionAttemptsBeforeFailure",
    "cache_key_‹hex64›",
    "pk_live_‹24›",
    "‹40›/EAAA‹60›+‹40›",
    r#"password = request.form["password"]"#,
    "password = hashPassword(input2)",
    "login(user, password=password2)",
    "this.password = utf8Encoded;",
    "password: Uint8Array",
    "password = get(args[0])",
    "password: Option<Box<ZeroizingU8>>,",
    "e.password=t[n]||Xe(r,i),o.token=Qn(a);",
    r#"password = "%s:%s@%s/%d%%""#,
    "password: {cipher}‹20›!‹20›",
    "    DB_PASSWORD: SecretStr",
    "  DB_PASSWORD: credential,",
    "%s:%s@tcp(%s)/shop",
    "user:password@tcp(db)/shop",
    "jdbc:oracle:thin:@db:1521/shop2031",
    "ls -a release-2031x",
    " * DB_PASSWORD: attribute for the login",
    "option_pat = r'[a-zA-Z](?:[a-zA-Z0-9-]*)'",
    "job done session=‹hex32›",
    r#"got {"data":{"id":"VXNlcjo4NDcyOTE="}}"#,
    "docker run -u 1000:docker01 x",
    "podman exec --user app:staff2031 x",
    "secret: Option<String>,",
    "token: ${TOKEN}",
    "PASSWORD=$DB_PASSWORD",
    "password: '{{ vault_password }}'",
    "API_KEY=your-key-here",
    "DB_PASSWORD=changeme",
    "password: password123",
    r#"password = "owner456""#,
    "'password' => 'required|min:8',",
    r#"PASSWORD_FIELD = "j_password2""#,
    r#""password": "Must have 8 characters""#,
    r#"password: "Please enter your password""#,
    r#"password: "doesn't match confirmation""#,
    r#"password: "mindestens 8 Zeichen""#,
    r#"FIELD_PASSWORD="Mot de passe""#,
    r#"PROMPT_PASSWORD="Type it again""#,
    r#"HINT_PASSWORD="Minimaal 8 tekens""#,
    r#"DB_PASSWORD="$(cat /run/db 2)""#,
    r#"query = "password='" + md5sum2x + "' limit 1""#,
    r#"password = "C:\keys\a1b2""#,
    r#"password = b"a\x01\x7f\x02""#,
    r#"pass: "all seven checks ran""#,
    r#"auth=("user", "password")"#,
    r#"checkAuth(request, "users:read2")"#,
    "enable password authentication",
    "src/hooks/useAuthenticatedUserProfil",
    "tmux_session=$name",
    r#"password: "$2b$12$‹53›""#,
    "PWD=/home/ana/work2",
    "max_tokens=4096000",
    "public key: ‹44›",
    "PublicKeyToken=‹hex16›",
    "connect(PASSWORD=args[1])",
    r#"SECRET_KEY = "PBKDF2WithHmacSHA256""#,
    "existingSecret: etcd-client-v2",
    "example.org/cloud/auth v0.0.0-20310314092653-‹hex12›",
    r#"'auth.js': '‹hex32›'"#,
    "Key: uploads/‹hex32›.png",
    "docker://alpine:edge2031@sha256:‹hex64›",
    "nextPageToken: ‹40›",
    "public_key = ‹44›",
    "secret_name: ‹24›",
    "password_hash=‹hex64›",
    "key: ‹hex32›",
    r#"secret = "000102030405060708090a0b0c0d0e0f""#,
    "token = 0x‹hex40›",
    "Authorization: Bearer <token>",
    "Authorization: Basic dXNlcjpwYXNz",
    "postgres://user:password@localhost/db",
    "postgres://app:${DB_PASSWORD}@db/shop",
    "http://localhost:8080/@scope/name",
    "docker run -u 1000:1000 -p 8080:80 mongo",
    "data:\n  level: warnings\n  region: europe12\nkind: ConfigMap",
    "certificate-authority-data: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1J‹200›",
];

/// Puts made-up text for each `‹40›` (letters and digits) and `‹hex40›`, so that no scanner finds
/// a key in this file.
pub(crate) fn assemble(template: &str) -> String {
    let mut noise = blake3::Hasher::new().update(template.as_bytes()).finalize_xof();
    let mut text = String::new();
    for (index, part) in template.split(['‹', '›']).enumerate() {
        if index % 2 == 0 {
            text.push_str(part);
            continue;
        }
        let length: usize = part.trim_start_matches("hex").parse().expect("a length");
        let mut bytes = vec![0; 16 * length];
        noise.fill(&mut bytes);
        let is_wanted = |character: &char| match part.starts_with("hex") {
            true => matches!(character, '0'..='9' | 'a'..='f'),
            false => character.is_ascii_alphanumeric(),
        };
        text.extend(STANDARD.encode(bytes).chars().filter(is_wanted).take(length));
    }
    text
}

/// A private key whose lines each have the prefix for their number.
fn prefixed_key(prefix: fn(usize) -> String) -> String {
    let label = "RSA PRIVATE KEY-----";
    let key = format!(
        "«-----BEGIN {label}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,‹hex32›\n\n\
         ‹64›\n‹30›/‹33›\n‹6›==\n-----END {label}»\ndone"
    );
    let lines = key.lines().enumerate().map(|(number, line)| prefix(number) + line + "\n");
    assemble(&lines.collect::<String>())
}

fn examples() -> Vec<(&'static str, String)> {
    let prefixes: [fn(usize) -> String; 7] = [
        |_| "web-1  | ".into(),
        |_| "[pod/shop-6f7d9c8b5-x2x9z/web] ".into(),
        |line| format!("Mar 14 09:26:0{line} host shop[812]: "),
        |line| format!("2031-03-14T09:26:53.{line}Z stdout F "),
        |line| format!("deploy/Environments/production/secrets/server.pem:{line}:"),
        |_| "+".into(),
        |_| "> > ".into(),
    ];
    let keys = prefixes.map(|prefix| ("PRIVATE_KEY", prefixed_key(prefix)));
    let listed =
        FOUND.iter().flat_map(|(rule, texts)| texts.iter().map(|text| (*rule, assemble(text))));
    listed.chain(keys).collect()
}

fn samples() -> Vec<String> {
    let found = examples().into_iter().map(|(_, text)| text.replace(['«', '»'], ""));
    found.chain(LEFT_ALONE.iter().map(|text| assemble(text))).collect()
}

#[test]
fn each_secret_and_nothing_around_it_is_replaced() {
    let mut wrong = Vec::new();
    for (rule, text) in examples() {
        let kept: Vec<_> = text.split(['«', '»']).step_by(2).collect();
        let expected = (kept.join("[CREDENTIAL]"), vec![rule.to_owned()]);
        let actual = redact_text(&Detectors::default(), &text.replace(['«', '»'], ""));
        if actual != expected {
            wrong.push(format!("{text} became {actual:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn code_templates_and_samples_are_left_alone() {
    let texts = LEFT_ALONE.iter().map(|text| assemble(text));
    let taken: Vec<_> = texts.filter(|text| Detectors::default().finds_in(text)).collect();
    assert!(taken.is_empty(), "{taken:#?}");
}

#[test]
fn a_json_key_labels_its_string() {
    let random = assemble("‹32›");
    let kept = json!({ "page_token": random, "secret": "The name of a secret", "id": random });
    let secrets =
        json!({ "dbPassword": "Tr0ub4dor&3", "Authorization": format!("Bearer {random}") });
    let body = json!({ "kept": kept, "secrets": secrets }).to_string();
    let redacted: Value = serde_json::from_str(&redact(Route::Embeddings, &body)).unwrap();
    let expected = json!({ "dbPassword": "[CREDENTIAL]", "Authorization": "Bearer [CREDENTIAL]" });
    assert_eq!(redacted, json!({ "kept": kept, "secrets": expected }));
}

#[test]
fn generated_passwords_go_whole() {
    const PASSWORDS: usize = 500;
    let alphanumeric: String = ('!'..='~').filter(char::is_ascii_alphanumeric).collect();
    let terraform = format!("{alphanumeric}!@#$%&*()-_=+[]{{}}<>:?");
    let printable: String = ('!'..='~').filter(|mark| !"\"'`\\".contains(*mark)).collect();
    let places = [
        "DB_PASSWORD=…\n",
        "DB_PASSWORD=\"…\"\n",
        "  password: …\n",
        "postgres://app:…@db/shop",
        r#"{"password":"…"}"#,
    ];
    let detectors = Detectors::default();
    let mut noise = blake3::Hasher::new().finalize_xof();
    for alphabet in [alphanumeric, terraform, printable] {
        for length in [16, 20, 32] {
            let passwords: Vec<_> =
                (0..PASSWORDS).map(|_| generate(&mut noise, &alphabet, length)).collect();
            for place in places {
                let goes_whole = |password: &&String| {
                    let (redacted, _) = redact_text(&detectors, &place.replace('…', password));
                    redacted == place.replace('…', "[CREDENTIAL]")
                };
                let whole = passwords.iter().filter(goes_whole).count();
                assert!(
                    whole * 100 >= PASSWORDS * 97,
                    "{whole} of {length} from {alphabet} in {place}"
                );
            }
        }
    }
}

fn generate(noise: &mut blake3::OutputReader, alphabet: &str, length: usize) -> String {
    let pick = |_| {
        let mut bytes = [0; 2];
        noise.fill(&mut bytes);
        char::from(alphabet.as_bytes()[usize::from(u16::from_le_bytes(bytes)) % alphabet.len()])
    };
    (0..length).map(pick).collect()
}

#[test]
fn a_private_key_without_its_header_is_found_in_a_whole_text() {
    let footer = ["-----END", "PRIVATE KEY-----"].join(" ");
    for prefix in ["", "web-1  | "] {
        let lines =
            format!("$ tail\n{prefix}‹64›\n{prefix}‹64›\n{prefix}‹6›==\n{prefix}{footer}\ndone");
        let text = assemble(&lines);
        let (redacted, _) = redact_text(&Detectors::default(), &text);
        assert_eq!(redacted, format!("$ tail\n{prefix}[CREDENTIAL]\ndone"));
        // A stream has given out the key by then, but it must go on to its end.
        assert!(streamed(text.split_inclusive('\n')).concat().ends_with("\ndone"));
    }
    assert!(!Detectors::default().finds_in(&format!("let last\n= line\n{footer}")));
}

/// The text that a stream gives out after each piece, and at its end.
fn streamed<'p>(pieces: impl IntoIterator<Item = &'p str>) -> Vec<String> {
    // Without a recognizer of the operator's, the stream skips the text that it takes for plain.
    streams::redact_as_stream(&Detectors::default(), pieces)
}

/// Redacting twice, and redacting a stream of pieces of this length, both equal redacting once.
fn check(text: &str, piece_characters: usize) -> Result<(), TestCaseError> {
    let (once, _) = redact_text(&Detectors::default(), text);
    prop_assert!(!Detectors::default().finds_in(&once), "{once}");
    let characters: Vec<_> = text.chars().collect();
    let pieces: Vec<String> = characters.chunks(piece_characters).map(String::from_iter).collect();
    prop_assert_eq!(streamed(pieces.iter().map(String::as_str)).concat(), once);
    Ok(())
}

#[test]
fn every_sample_is_redacted_alike_in_a_stream() {
    let prose = "and so on ".repeat(30);
    for text in samples() {
        check(&format!("{prose}\n{text}\n{prose}"), 1).unwrap();
    }
}

#[test]
fn a_stream_does_not_forget_what_makes_a_long_value_harmless() {
    check(&assemble("public_key = ‹600› and so on"), 1).unwrap();
}

#[test]
fn prose_about_secrets_is_not_held_back() {
    let pieces = ["The key ", "to a good password: ", "length. ", "A token, ", "and/or a secret. "];
    assert_eq!(streamed(pieces)[..pieces.len()], pieces);
}

static SAMPLES: LazyLock<Vec<String>> = LazyLock::new(samples);

proptest! {
    #![proptest_config(crate::seeded(7))]

    #[test]
    fn any_mixture_is_redacted_alike_in_a_stream(
        parts in vec((select(&SAMPLES[..]), r#"[ \n]|[ \n"'\\.,:;@&=(\[_/7aé-]{0,2}"#), 1..4),
        piece_characters in 1..12usize,
    ) {
        let text: String = parts.into_iter().map(|(sample, mark)| sample + &mark).collect();
        check(&text, piece_characters)?;
    }

    #[test]
    fn any_generated_password_is_redacted_alike_in_a_stream(
        place in select(&[
            "DB_PASSWORD=…\n",
            "password: … and so on",
            "{password: …}",
            "a=1;Password=…;b=2",
            "password = \"…\" -> \"…\"",
            "postgres://app:…@db/shop",
            "app:…@tcp(db)/shop",
        ][..]),
        password in r#"[!-~&&[^"'`\\]]{8,40}"#,
        piece_characters in 1..12usize,
    ) {
        check(&place.replace('…', &password), piece_characters)?;
    }
}
