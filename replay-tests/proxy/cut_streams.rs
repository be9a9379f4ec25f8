//! Tests that a client gets an error whatever ends its stream early, and in whichever format.

use serde_json::json;
use talon_standins::{Reply, Turn};
use tokio::sync::mpsc::UnboundedSender;

use super::*;

/// Under this policy the end of the text is held back, which is what a silent end would drop.
pub(crate) const BLOCKING: &str = "{defaults: {response_pii_action: block}}";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Cause {
    ProviderCloses,
    ProviderBreaks,
    ProviderFallsSilent,
    ProviderSendsAnError,
    PolicyStopsIt,
    Shutdown,
    Kill,
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    SyncFails,
}

const CAUSES: &[Cause] = &[
    Cause::ProviderCloses,
    Cause::ProviderBreaks,
    Cause::ProviderFallsSilent,
    Cause::ProviderSendsAnError,
    Cause::PolicyStopsIt,
    Cause::Shutdown,
    Cause::Kill,
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    Cause::SyncFails,
];

/// The provider's side of a stream in each format, in the order of `Dialect::ALL`.
pub(crate) struct Streams(Vec<(Dialect, UnboundedSender<String>)>);

fn events_of(dialect: Dialect, last_word: &str) -> (String, String) {
    let events = dialect.events(&Turn::saying(&["Hello there ", last_word]), true);
    let begun = events.iter().position(|event| event.contains("Hello there")).unwrap() + 1;
    (events[..begun].concat(), events[begun..].concat())
}

/// Returns an error event as the provider documents it. That of the Responses API is no last event,
/// and has no `error` key.
fn error_of(dialect: Dialect) -> String {
    let error =
        json!({"code": 500, "message": "failed", "type": "api_error", "status": "INTERNAL"});
    match dialect {
        Dialect::Chat | Dialect::Gemini => format!("data: {}\n\n", json!({"error": error})),
        Dialect::Anthropic => {
            format!("event: error\ndata: {}\n\n", json!({"type": "error", "error": error}))
        }
        Dialect::Responses => {
            let event = json!({"type": "error", "code": "server_error", "message": "failed"});
            format!("event: error\ndata: {event}\n\n")
        }
    }
}

impl Streams {
    /// Scripts the provider to begin a stream in each format, and then to wait.
    pub(crate) fn begin(rig: &Rig) -> Self {
        let begin = |dialect| {
            let provider = rig.provider.will_stream();
            provider.send(events_of(dialect, "").0).unwrap();
            (dialect, provider)
        };
        Self(Dialect::ALL.map(begin).into())
    }

    fn send(&self, events: impl Fn(Dialect) -> String) {
        for (dialect, provider) in &self.0 {
            provider.send(events(*dialect)).unwrap();
        }
    }

    pub(crate) fn finish_with(&mut self, last_word: &str) {
        self.send(|dialect| events_of(dialect, last_word).1);
        self.0.clear();
    }

    async fn cut(&mut self, cause: Cause, rig: &mut Rig) {
        match cause {
            Cause::ProviderCloses => self.0.clear(),
            Cause::ProviderBreaks => self.send(|_| String::new()),
            Cause::ProviderFallsSilent => {}
            Cause::ProviderSendsAnError => {
                self.send(error_of);
                self.0.clear();
            }
            Cause::PolicyStopsIt => self.finish_with("ana@example.org "),
            Cause::Shutdown => rig.stop().await,
            Cause::Kill => drop(rig.take_server()),
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            Cause::SyncFails => {
                rig.site.write("fail-sync", "").unwrap();
                self.finish_with("friend");
            }
        }
    }
}

async fn rig_for(cause: Cause) -> Rig {
    // A shared log syncs in its database, whose loss the cluster's tests cover.
    stay_embedded();
    let site = site(BLOCKING, "");
    match cause {
        Cause::ProviderFallsSilent => {
            let timeouts = "gateway:\n  timeouts: {stream_idle_timeout: 1s}\n";
            site.edit_config("gateway:\n", timeouts).unwrap();
        }
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        Cause::SyncFails => preload(&site, include_str!("../failing_sync.rs")),
        _ => {}
    }
    proxy_on(site, "").await
}

fn ends_in_an_error_event(text: &str) -> bool {
    let last = text.lines().rev().find_map(|line| line.strip_prefix("data: "));
    last.and_then(|data| serde_json::from_str::<Value>(data).ok())
        .is_some_and(|event| event["error"].is_object())
}

#[tokio::test]
async fn a_stream_that_ends_early_ends_in_an_error_event() {
    for cause in CAUSES {
        let mut rig = rig_for(*cause).await;
        let mut streams = Streams::begin(&rig);
        let mut responses = Vec::new();
        for dialect in Dialect::ALL {
            let mut response = rig.asking(dialect, "hi", true).send().await.unwrap();
            read_until(&mut response, "Hello").await;
            responses.push((dialect, response));
        }
        streams.cut(*cause, &mut rig).await;
        for (dialect, response) in responses {
            match response.text().await {
                Ok(rest) => {
                    assert!(ends_in_an_error_event(&rest), "{cause:?}, {dialect:?}: {rest}")
                }
                // A process that is killed can say nothing, and its connection breaks instead.
                Err(_) => assert_eq!(*cause, Cause::Kill, "{dialect:?}"),
            }
        }
    }
}

/// Has the official clients open the streams, brings about `cut`, and fails unless each of them raises.
pub(crate) async fn assert_each_sdk_raises(rig: &mut Rig, cut: impl AsyncFnOnce(&mut Rig)) {
    let talon = rig.server().rest.clone();
    let opened = rig.site.path("streams-are-open");
    let variables =
        [("TALON_URL", &*talon), ("AGENT_KEY", KEY), ("OPENED_FILE", opened.to_str().unwrap())];
    let cut_once_open = async {
        eventually(async || opened.exists()).await;
        cut(rig).await;
    };
    tokio::join!(run_python("test_cut_streams", &variables), cut_once_open);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with the official SDKs; .ci/run runs it"]
async fn sdk_lane_each_client_raises_whatever_ends_its_stream_early() {
    for cause in CAUSES {
        println!("{cause:?}");
        let mut rig = rig_for(*cause).await;
        let mut streams = Streams::begin(&rig);
        assert_each_sdk_raises(&mut rig, async |rig| streams.cut(*cause, rig).await).await;
    }
}

#[tokio::test]
async fn a_stream_is_not_whole_while_one_of_its_answers_is_unfinished() {
    let rig = proxy("{}", "").await;
    let event = |index: u8, finish_reason: Option<&str>| {
        let choice =
            json!({"index": index, "delta": {"content": "a"}, "finish_reason": finish_reason});
        format!("data: {}\n\n", json!({"choices": [choice]}))
    };
    for (second, is_cut) in [(None, true), (Some("stop"), false)] {
        rig.provider.will(Reply::events(event(1, second) + &event(0, Some("stop"))));
        let (_, text) = text_of(rig.asking(Dialect::Chat, "hi", true)).await;
        assert_eq!(ends_in_an_error_event(&text), is_cut, "{text}");
    }
}
