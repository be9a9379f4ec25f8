//! The addresses of Bedrock and Vertex AI, which follow from a region or a location and name one.

use talon_domain::family::Family;
use talon_domain::ids::Host;
use talon_domain::policy::VertexPlace;

use crate::Problem;
use crate::files::config::ProviderBlock;
use crate::urls::plain_url;
use crate::yaml::Document;

/// The `base_url` of a cloud's provider that has none.
pub(crate) fn default_url(block: &ProviderBlock) -> Option<String> {
    match block.api_family? {
        Family::Bedrock => {
            let region = block.auth.as_ref()?.aws_region.as_ref()?;
            Some(format!("https://bedrock-runtime.{region}.amazonaws.com"))
        }
        Family::Vertex => Some(match &*block.location.as_ref()?.to_lowercase() {
            "global" => "https://aiplatform.googleapis.com".into(),
            area @ ("us" | "eu") => format!("https://aiplatform.{area}.rep.googleapis.com"),
            region => format!("https://{region}-aiplatform.googleapis.com"),
        }),
        _ => None,
    }
}

/// The region in a host such as `bedrock-runtime.eu-central-1.amazonaws.com`, or in a VPC endpoint's.
pub(crate) fn aws_region_in(base_url: &str) -> Option<String> {
    let url = plain_url(base_url)?;
    let mut labels = url.host_str()?.split('.').skip_while(|label| !label.starts_with("bedrock"));
    let region = labels.nth(1)?;
    let is_a_region = region.contains('-') && region.ends_with(|last: char| last.is_ascii_digit());
    is_a_region.then(|| region.into())
}

/// The path of a Vertex provider's base without its version, since clients send their own.
pub(crate) fn without_vertex_version(path: &str) -> &str {
    path.strip_suffix("/v1").or(path.strip_suffix("/v1beta1")).unwrap_or(path)
}

/// Whether a Vertex provider's calls run in one region or area, and not wherever Google has room.
pub(crate) fn is_regional(place: Option<&VertexPlace>, host: &Host) -> bool {
    match place {
        Some(place) => place.location != "global",
        None => host.as_str().contains("-aiplatform.") || host.as_str().contains(".rep."),
    }
}

/// Validates `project` and `location` in the provider's block at `key`.
pub(crate) fn vertex_place(
    block: &ProviderBlock,
    document: &Document,
    key: &str,
) -> Result<Option<VertexPlace>, Problem> {
    let problem = |name: &str, message| Err(document.problem(&format!("{key}.{name}"), message));
    let is_vertex = block.api_family == Some(Family::Vertex);
    if is_vertex && block.base_url.as_ref().is_some_and(|url| url.contains("/projects/")) {
        return problem("base_url", "end it at the host, and set `project` and `location` instead");
    }
    let (project, location) = match (&block.project, &block.location) {
        (None, None) => return Ok(None),
        (Some(project), Some(location)) => (project.to_lowercase(), location.to_lowercase()),
        (Some(_), None) => return problem("project", "it needs `location` too"),
        (None, Some(_)) => return problem("location", "it needs `project` too"),
    };
    if !is_vertex {
        return problem("project", "only a provider with `api_family: vertex` has one");
    }
    if !project.split(':').all(is_an_id) {
        return problem(
            "project",
            "expected the project's id, such as acme-prod, and not its name",
        );
    }
    if !is_an_id(&location) {
        return problem("location", "expected a location such as europe-west1 or global");
    }
    Ok(Some(VertexPlace { project: project.into(), location: location.into() }))
}

fn is_an_id(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
    text.len() <= 64 && text.starts_with(char::is_alphanumeric) && text.bytes().all(is_plain)
}
