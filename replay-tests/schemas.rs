//! The files in schema/ are those that the types generate. `TALON_UPDATE=1 cargo test` rewrites them.

use std::path::Path;

use talon_projections::evidence::Evidence;

#[test]
fn published_schemas_match_the_types() {
    let evidence = ("evidence.schema.json", schemars::schema_for!(Evidence));
    let schemas = talon_config::schemas()
        .into_iter()
        .chain([evidence])
        .map(|(name, schema)| (name, schema.to_value()));
    for (name, schema) in schemas.chain([("openapi.json", talon_api::rest::document())]) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../schema").join(name);
        let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("TALON_UPDATE").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == generated, "{name} is out of date");
    }
}
