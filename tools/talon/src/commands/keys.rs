//! `talon keys`.

use anyhow::Result;
use talon_api::rest::NewRotation;
use talon_domain::KeyKind;
use talon_runtime::Rotated;

use crate::client::Need;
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
    let found = KeyKind::ALL.iter().find(|it| it.to_string().eq_ignore_ascii_case(name));
    found.copied().ok_or("expected chain, checkpoint or vault")
}

impl Keys {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let Self::Rotate { keys, json } = self;
        let [signing_key, secrets_key] = ["TALON_NEW_SIGNING_KEY", "TALON_NEW_SECRETS_KEY"]
            .map(|it| std::env::var(it).ok().filter(|it| !it.is_empty()));
        let request = NewRotation { keys: keys.into_iter().collect(), signing_key, secrets_key };
        let rotated: Rotated = context
            .with_client(Need::Write, async |it| it.post_json(&["keys", "rotate"], &request).await)
            .await?;
        if json {
            return output::json(&rotated);
        }
        let kinds = &rotated.rotation.rotated;
        say(format_args!(
            "Rotated: {}.\nThe verifier key is {}",
            output::list(kinds),
            rotated.rotation.verifier_key
        ))?;
        for (_, name) in [(KeyKind::Chain, "signing"), (KeyKind::Vault, "secrets")]
            .into_iter()
            .filter(|it| kinds.contains(&it.0))
        {
            let (variable, is_its) =
                (format!("{}_KEY", name.to_uppercase()), |it: &&std::path::PathBuf| {
                    it.file_name().is_some_and(|it| it.to_string_lossy().starts_with(name))
                });
            say(
                match (
                    rotated.retired.iter().find(is_its),
                    rotated.replaced.iter().any(|it| it == name),
                ) {
                    (Some(old), _) => format!(
                        "The {name} key's file is new: back it up. Earlier backups need {}; move that elsewhere.",
                        old.display()
                    ),
                    (None, true) => format!(
                        "From now on TALON_{variable} must be the new key. Earlier backups need the old one."
                    ),
                    (None, false) => format!(
                        "TALON_{variable} is the same. If it has leaked, rotate again with TALON_NEW_{variable} set."
                    ),
                },
            )?;
        }
        Ok(())
    }
}
