//! `talon keys` rotates keys, and tells the operator what to do with the old ones.

use anyhow::Result;
use talon_api::rest::NewRotation;
use talon_domain::event::KeyKind;
use talon_runtime::Rotated;

use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, say};

#[derive(clap::Subcommand)]
pub(crate) enum Keys {
    /// Replace keys. Old records still verify, and so do old verifier keys
    Rotate {
        /// chain, checkpoint or vault [default: all three]
        #[arg(value_name = "KEY", value_parser = kind)]
        keys: Vec<KeyKind>,
        #[arg(long)]
        json: bool,
    },
}

fn kind(name: &str) -> Result<KeyKind, &'static str> {
    let found = KeyKind::ALL.iter().find(|kind| kind.to_string().eq_ignore_ascii_case(name));
    found.copied().ok_or("expected chain, checkpoint or vault")
}

impl Keys {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let Self::Rotate { keys, json } = self;
        let request = NewRotation {
            keys: keys.into_iter().collect(),
            signing_key: key_in_environment("TALON_NEW_SIGNING_KEY"),
            secrets_key: key_in_environment("TALON_NEW_SECRETS_KEY"),
        };
        let rotate = async |client: &Client| client.post_json(&["keys", "rotate"], &request).await;
        let rotated: Rotated = context.with_client(Need::Write, rotate).await?;
        if json {
            return output::json(&rotated);
        }
        let kinds = &rotated.rotation.rotated;
        say(format_args!(
            "Rotated: {}.\nThe verifier key is {}",
            output::list(kinds),
            rotated.rotation.verifier_key
        ))?;
        if kinds.contains(&KeyKind::Chain) {
            say(advice(&rotated, "signing"))?;
        }
        if kinds.contains(&KeyKind::Vault) {
            say(advice(&rotated, "secrets"))?;
        }
        Ok(())
    }
}

fn key_in_environment(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|key| !key.is_empty())
}

/// Says what the operator must do about one of their two keys. `name` is `signing` or `secrets`.
fn advice(rotated: &Rotated, name: &str) -> String {
    let variable = format!("{}_KEY", name.to_uppercase());
    let old_file = rotated.retired.iter().find(|path| {
        path.file_name().is_some_and(|file_name| file_name.to_string_lossy().starts_with(name))
    });
    if let Some(old_file) = old_file {
        format!(
            "The {name} key's file is new: back it up. Earlier backups need {}; move that elsewhere.",
            old_file.display()
        )
    } else if rotated.replaced.iter().any(|replaced| replaced == name) {
        format!(
            "From now on TALON_{variable} must be the new key. Earlier backups need the old one."
        )
    } else {
        format!(
            "TALON_{variable} is the same. If it has leaked, rotate again with TALON_NEW_{variable} set."
        )
    }
}
