//! Tests the `sso` block.

use super::*;

const PROVIDER: &str = "issuer: 'https://login.example.com', client_id: talon";

fn with_sso(keys: &str) -> Files {
    let config = format!("public_url: https://talon.example.com\nsso: {{{keys}}}{CONFIG}");
    Files::new().with(CONFIG_FILE, config)
}

#[test]
fn a_group_that_would_get_other_rights_than_it_reads_as_fails_the_load() {
    for (group, message) in [
        ("", "give it roles"),
        ("role: admin", "roles"),
        ("roles: [admin], tenants: [acme]", "an admin acts in every tenant"),
        ("agents: [support], tenants: [acme]", "only the roles reader and approver"),
        ("roles: [approver]", "go together"),
        ("roles: [reader], approver_groups: [finance]", "go together"),
    ] {
        let errors = with_sso(&format!("{PROVIDER}, groups: {{staff: {{{group}}}}}")).errors();
        assert_says(errors.clone(), "talon.config.yaml:2");
        assert_says(errors, message);
    }
}

#[test]
fn a_provider_that_could_not_be_used_safely_fails_the_load() {
    let groups = "groups: {staff: {roles: [reader]}}";
    for (keys, message) in [
        ("issuer: 'http://login.example.com', client_id: talon".to_owned(), "expected https"),
        ("issuer: 'https://example.com/.well-known/openid-configuration'".into(), "ends before"),
        (format!("{PROVIDER}, rights_lifetime: 0"), "1s to 12h"),
        (format!("{PROVIDER}, extra_parameters: {{nonce: fixed}}"), "Talon sets this itself"),
    ] {
        assert_says(with_sso(&format!("{keys}, {groups}")).errors(), message);
    }
    let without_url = format!("sso: {{{PROVIDER}, {groups}}}{CONFIG}");
    assert_says(Files::new().with(CONFIG_FILE, without_url).errors(), "set public_url");
}

#[test]
fn a_person_has_the_rights_of_all_their_groups_whose_names_stay_out_of_the_policy() {
    let files = with_sso(&format!(
        "{PROVIDER}, groups: {{
          /Org/Finance.EU: {{roles: [Approver], approver_groups: [finance]}},
          00123: {{roles: [reader], tenants: [acme], agents: [suport]}},
          root: {{roles: [admin]}}}}"
    ));
    let config = files.config();
    let groups = ["/Org/Finance.EU", "00123", "ROOT"].map(String::from);
    assert_eq!(
        config.settings.sso.unwrap().rights_of(&groups).to_string(),
        "reader of acme; approver of default in finance; keys for suport"
    );
    assert!(!format!("{:?}", config.policy).contains("Finance.EU"));
    assert_says(files.warnings(), "there is no agent named suport");
}
