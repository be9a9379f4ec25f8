//! A stream whose database goes away.

use talon_standins::Postgres;

use crate::proxy::cut_streams::{BLOCKING, Streams, assert_each_sdk_raises};
use crate::proxy::proxy_on;
use crate::rig::embedded_site;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, and Python with the official SDKs; .ci/run runs it"]
async fn each_client_raises_if_the_database_stops_just_before_its_stream_ends() {
    let database = Postgres::start("", &[]).unwrap();
    let mut site = embedded_site(BLOCKING, "");
    site.postgres_url = Some(database.url.clone());
    let mut rig = proxy_on(site, "").await;
    let mut streams = Streams::begin(&rig);
    assert_each_sdk_raises(&mut rig, async |_| {
        database.crash().unwrap();
        streams.finish_with("friend");
    })
    .await;
}
