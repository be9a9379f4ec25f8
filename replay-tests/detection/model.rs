//! Tests how a model is found, downloaded and missed. `lanes` runs a real one.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};

use super::*;

#[tokio::test]
async fn a_model_that_does_not_load_denies_unless_it_is_on_trial() {
    let site = site_with("detection: {model: models/broken}", REDACT, "");
    assert_says(failure(&site, "validate"), "detection.model: there is no folder at");
    site.write("models/broken/config.json", "{}").unwrap();
    assert_says(failure(&site, "validate"), "model.safetensors is missing");
    site.write("models/broken/model.safetensors", "no weights").unwrap();
    assert_says(failure(&site, "doctor"), "models/broken/config.json");

    let rig = proxy_on(site, "").await;
    let (code, message) = denial_of(&rig, chat(&rig, "Hello", false)).await;
    assert_eq!(code, "502 scanner_unavailable");
    assert_says(message, "talon doctor");
    assert_says(rig.site.read("serve.log").unwrap(), "cannot load detection.model");

    rig.site.edit_config("models/broken", "models/broken, trial: true").unwrap();
    rig.reload().await;
    assert_eq!(forwarded_as(&rig, "Hello").await, "Hello");
    assert_eq!(last_classification(&rig)["model"]["failure"], "unavailable");
    assert_replays(&rig);
}

/// Each request's path, and whether it had a token.
type Seen = Arc<Mutex<Vec<(String, bool)>>>;

/// Serves `answer` on a free loopback port, and returns the server's URL.
async fn serve(
    seen: &Seen,
    answer: impl Fn(&str) -> axum::response::Response + Clone + Send + Sync + 'static,
) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let seen = seen.clone();
    let handler = async move |request: Request| {
        let path = request.uri().path();
        seen.lock().unwrap().push((path.into(), request.headers().contains_key("authorization")));
        answer(path)
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
    url
}

#[tokio::test(flavor = "multi_thread")]
async fn a_download_is_whole_or_absent_and_its_token_stays_with_the_hub() {
    let seen = Seen::default();
    let storage = serve(&seen, |_| "weights".into_response()).await;
    let hub = serve(&seen, move |path| match path {
        "/acme/ner/resolve/v1/config.json" | "/acme/ner/resolve/half/config.json" => {
            "{}".into_response()
        }
        "/acme/ner/resolve/v1/model.safetensors" => {
            Redirect::temporary(&format!("{storage}/blob")).into_response()
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    });
    let hub = hub.await;
    let site = site_with("detection: {model: 'hf:acme/ner@half'}", REDACT, "");
    let doctor = || {
        let mut command = site.command("doctor");
        talon_standins::Output::of(command.env("HF_ENDPOINT", &hub).env("HF_TOKEN", "token"))
            .unwrap()
            .stdout
    };
    assert_says(
        doctor(),
        "cannot download model.safetensors of acme/ner at half: the hub answers 404",
    );
    assert_eq!(site.files("data/models").unwrap(), []);

    site.edit_config("@half", "@v1").unwrap();
    doctor();
    assert_eq!(site.read("data/models/acme/ner/v1/model.safetensors").unwrap(), "weights");
    let requests = std::mem::take(&mut *seen.lock().unwrap());
    assert!(requests.iter().any(|(path, _)| path == "/blob"));
    assert!(
        requests.iter().all(|(path, has_token)| *has_token == (path != "/blob")),
        "{requests:?}"
    );
    doctor();
    assert_eq!(*seen.lock().unwrap(), []);
}
