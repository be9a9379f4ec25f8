//! The URLs that libpq takes. Each case is tried with `psql` too, so libpq confirms what is expected.

use std::process::Command;

use talon_standins::{Output, Postgres, Site, sql};

use crate::rig::{assert_says, embedded_site};

const CONNECTS: Option<&str> = None;
const TLS_ONLY: &str = "hostssl all all 127.0.0.1/32 trust\nlocal all all trust";

/// A site whose directory holds the files of certificates.sh. Both clients run there.
struct Clients(Site);

impl Clients {
    fn new() -> Self {
        let site = embedded_site("{}", "");
        let mut script = Command::new("sh");
        script.args(["-c", include_str!("certificates.sh")]).current_dir(site.path(""));
        let output = Output::of(&mut script).unwrap();
        assert!(output.success, "{}", output.stderr);
        Self(site)
    }

    /// Starts a server that presents this certificate, and has these lines in its `pg_hba.conf`.
    fn server(&self, certificate: &str, access: &str, settings: &str) -> Postgres {
        let files = [
            ("server.crt", self.0.read(&format!("{certificate}.crt")).unwrap()),
            ("server.key", self.0.read(&format!("{certificate}.key")).unwrap()),
            ("ca.crt", self.0.read("ca.crt").unwrap()),
            ("pg_hba.conf", access.into()),
        ];
        Postgres::start(&format!("ssl = on\nssl_ca_file = 'ca.crt'\n{settings}"), &files).unwrap()
    }

    fn psql(&self, url: &str) -> Output {
        let mut psql = Command::new("psql");
        psql.args(["-Xw", "-c", "SELECT 1", url]).current_dir(self.0.path(""));
        // libpq would look for more certificates and passwords in the home directory.
        Output::of(psql.env("HOME", self.0.path(""))).unwrap()
    }

    /// Each try is a new node, since a directory belongs to one database.
    fn talon(&self, url: &str) -> Output {
        let data_dir = tempfile::tempdir().unwrap();
        let mut talon = self.0.command("secrets set key value");
        talon.env("TALON_POSTGRES_URL", url).env("TALON_DATA_DIR", data_dir.path());
        talon.env("TALON_SIGNING_KEY", "1a".repeat(32)).env("TALON_SECRETS_KEY", "2b".repeat(32));
        Output::of(&mut talon).unwrap()
    }

    /// A case is a URL from its user on, with `PORT` for the port, and what Talon says if it must not connect.
    #[track_caller]
    fn check(&self, server: &Postgres, cases: &[(&str, Option<&str>)]) {
        for (url, refusal) in cases {
            let url = full_url(server, url);
            let psql = self.psql(&url);
            assert_eq!(psql.success, refusal.is_none(), "psql {url}: {}", psql.stderr);
            let talon = self.talon(&url);
            assert_eq!(talon.success, refusal.is_none(), "talon {url}: {}", talon.stderr);
            if let Some(refusal) = refusal {
                assert_says(format!("{url}: {}", talon.stderr), refusal);
            }
        }
    }
}

/// A case that begins with `?` is only the query.
fn full_url(server: &Postgres, case: &str) -> String {
    let start = if case.starts_with('?') { "talon@localhost:PORT/postgres" } else { "" };
    format!("postgresql://{start}{case}").replace("PORT", &server.address().port().to_string())
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn a_certificate_from_a_private_ca_is_checked_as_libpq_checks_it() {
    let clients = Clients::new();
    let full = "?sslmode=verify-full&sslrootcert=ca.crt";
    let by_address = "talon@127.0.0.1:PORT/postgres?sslmode=verify-full&sslrootcert=ca.crt";
    let chain_only = "?sslmode=verify-ca&sslrootcert=ca.crt";
    let other_root = "?sslmode=verify-ca&sslrootcert=other-ca.crt";
    let with_revocations = "?sslmode=verify-ca&sslrootcert=ca.crt&sslcrl=revoked/ca.crl";
    let wrong_name = Some("NotValidForName");
    let untrusted = Some("invalid peer certificate");
    let check =
        |certificate, cases: &[_]| clients.check(&clients.server(certificate, TLS_ONLY, ""), cases);

    check(
        "named",
        &[
            (full, CONNECTS),
            (by_address, CONNECTS),
            (with_revocations, CONNECTS),
            (other_root, untrusted),
            ("?sslmode=require&sslrootcert=other-ca.crt", untrusted),
            ("?sslmode=verify-ca&sslrootcert=named.crt", untrusted),
            ("?sslmode=verify-full&sslrootcert=missing.crt", Some("cannot read sslrootcert")),
            ("?sslmode=disable", Some("pg_hba.conf")),
            (
                "talon@/postgres?hostaddr=127.0.0.1&port=PORT&sslmode=verify-ca&sslrootcert=ca.crt",
                CONNECTS,
            ),
        ],
    );
    check(
        "misnamed",
        &[
            (full, wrong_name),
            (chain_only, CONNECTS),
            ("?sslmode=require&sslrootcert=ca.crt", CONNECTS),
            (
                "?sslmode=verify-full&sslrootcert=ca.crt&host=db.example.com&hostaddr=127.0.0.1",
                CONNECTS,
            ),
            (with_revocations, Some("Revoked")),
            ("?sslmode=verify-ca&sslrootcert=ca.crt&sslcrldir=revoked", Some("Revoked")),
        ],
    );
    for certificate in ["common-name", "plain"] {
        check(
            certificate,
            &[
                (full, CONNECTS),
                (
                    "?sslmode=verify-full&sslrootcert=ca.crt&ssl_max_protocol_version=TLSv1.2",
                    CONNECTS,
                ),
                (by_address, wrong_name),
                (other_root, untrusted),
            ],
        );
    }
    check("chained", &[(full, CONNECTS), (other_root, untrusted)]);
    check("expired", &[(chain_only, Some("xpired"))]);
    check("plain-expired", &[(chain_only, Some("xpired"))]);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn a_self_signed_certificate_can_be_its_own_root() {
    let clients = Clients::new();
    let server = clients.server("self-signed", TLS_ONLY, "");
    clients.check(
        &server,
        &[
            ("?sslmode=verify-full&sslrootcert=self-signed.crt", CONNECTS),
            ("?sslrootcert=self-signed.crt", CONNECTS),
            (
                "talon@127.0.0.1:PORT/postgres?sslmode=verify-ca&sslrootcert=self-signed.crt",
                CONNECTS,
            ),
            (
                "talon@127.0.0.1:PORT/postgres?sslmode=verify-full&sslrootcert=self-signed.crt",
                Some("NotValidForName"),
            ),
            (
                "?sslmode=verify-ca&sslrootcert=other-self-signed.crt",
                Some("invalid peer certificate"),
            ),
            ("?sslmode=verify-ca", Some("sslrootcert")),
            ("?sslmode=prefer", CONNECTS),
            ("talon@localhost:PORT/postgres", CONNECTS),
        ],
    );

    // Here Talon is stricter on purpose: libpq would take any certificate.
    let unverified = full_url(&server, "?sslmode=require");
    assert!(clients.psql(&unverified).success);
    assert_says(clients.talon(&unverified).stderr, "in sslrootcert");

    clients.check(&clients.server("self-signed-address", TLS_ONLY, ""), &[
        ("talon@127.0.0.1:PORT/postgres?sslmode=verify-full&sslrootcert=self-signed-address.crt", CONNECTS),
        ("?sslmode=verify-full&sslrootcert=self-signed-address.crt", Some("NotValidForName")),
    ]);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn a_client_proves_itself_with_a_certificate() {
    let clients = Clients::new();
    let server = clients.server("named", "hostssl all all 127.0.0.1/32 cert", "");
    let with = |files: &str| format!("?sslmode=verify-full&sslrootcert=ca.crt&{files}");
    clients.check(
        &server,
        &[
            (&with("sslcert=client.crt&sslkey=client.key"), CONNECTS),
            (&with("sslcert=client.crt&sslkey=client.der"), CONNECTS),
            (&with("sslcert=client+key.pem&sslkey=client%2Bkey.pem"), CONNECTS),
            (&with("sslcert=plain-client.crt&sslkey=plain-client.key"), CONNECTS),
            ("?sslcert=client.crt&sslkey=client.key", CONNECTS),
            (&with("sslcert="), Some("certificate")),
            (&with("sslcert=client.crt"), Some("sslcert needs sslkey")),
            (&with("sslcert=client.crt&sslkey=client.crt"), Some("no usable private key")),
            (&with("sslcert=client.crt&sslkey=plain-client.key"), Some("error communicating")),
            (
                &with("sslcert=other-client.crt&sslkey=other-client.key"),
                Some("error communicating"),
            ),
            (
                &with("sslcert=someone-else.crt&sslkey=someone-else.key"),
                Some("authentication failed"),
            ),
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn the_other_options_mean_what_they_mean_to_libpq() {
    let clients = Clients::new();
    let access = "host all all 127.0.0.1/32 scram-sha-256\nlocal all all trust";
    let settings = "ssl_min_protocol_version = 'TLSv1.3'\nunix_socket_directories = '.'";
    let server = clients.server("named", access, settings);
    let socket = format!("talon@:PORT/postgres?host={}", server.directory().display());
    sql(&full_url(&server, &socket), "ALTER ROLE talon PASSWORD 's?cr:t'").unwrap();
    let with = |options: &str| format!("talon:s?cr:t@localhost:PORT/postgres?{options}");
    clients.check(
        &server,
        &[
            (&socket, CONNECTS),
            (&format!("{socket}&sslmode=require"), CONNECTS),
            ("?password=s%3Fcr%3At", CONNECTS),
            ("?password=wrong", Some("password")),
            ("?passfile=passwords", CONNECTS),
            ("?passfile=wrong-passwords", Some("password")),
            (
                "nobody@localhost:1/none?user=talon&port=PORT&dbname=postgres&passfile=passwords",
                CONNECTS,
            ),
            (&with("host=127.0.0.1,localhost&port=PORT"), CONNECTS),
            (&with("channel_binding=require"), CONNECTS),
            (&with("channel_binding=require&sslmode=disable"), Some("channel binding")),
            (&with("ssl=true&sslrootcert=ca.crt&sslsni=0&sslcompression=0"), CONNECTS),
            (
                &with("sslmode=disable&sslmode=verify-ca&sslrootcert=other-ca.crt"),
                Some("certificate"),
            ),
            (
                &with("sslmode=require&sslrootcert=ca.crt&ssl_min_protocol_version=TLSv1.3"),
                CONNECTS,
            ),
            (
                &with("sslmode=require&sslrootcert=ca.crt&ssl_max_protocol_version=TLSv1.2"),
                Some("TLS"),
            ),
            (
                &with("gssencmode=disable&client_encoding=UTF8&target_session_attrs=primary"),
                CONNECTS,
            ),
            (&with("keepalives_count=3&connect_timeout=10&fallback_application_name=x"), CONNECTS),
            (&with("sslmode=on"), Some("sslmode is")),
            (&with("pool_size=5"), Some("unknown option `pool_size`")),
        ],
    );
}
