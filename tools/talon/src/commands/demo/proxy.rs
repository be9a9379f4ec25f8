//! The demo's step in which an ordinary app calls a provider through the proxy.

use anyhow::{Result, ensure};
use serde_json::json;
use talon_standins::{Dialect, Provider, Reply, Server, Site, Turn, http};

use super::stage::{Demo, detail, purpose, show};

pub(super) const KEY: &str = "demo-key-of-helpdesk";
const ADDRESS: &str = "ana@example.org";

pub(super) fn prepare(site: &Site, provider: &Provider) -> Result<()> {
    let policies = "{data_classification: {pseudonyms: true}, retries: {max_attempts: 1}, cost_limits: {daily: 2, monthly: 40}}";
    let about = purpose("Answer customers", "support");
    site.agent("helpdesk", &format!("{about}policies: {policies}"))?;
    site.proxy_to("cloud", provider.address, "")?;
    site.run(&format!("secrets set helpdesk-talon-key {KEY}")).map(drop)
}

impl Demo {
    pub(super) async fn proxy(&mut self, server: &Server) -> Result<()> {
        self.step("An ordinary app streams through the proxy, with pseudonyms and a retry")?;
        let asked = format!("Draft a reply to {ADDRESS}");
        let (_, path, body) = Dialect::Chat.request(&asked, true);
        self.provider.will(Reply::json(503, &json!({ "error": { "message": "busy" } })));
        let events = self.provider.will_stream();
        let request = http().post(format!("{}/v1/proxy/cloud{path}", server.rest)).bearer_auth(KEY);
        let response = request.header("x-talon-session-id", "ticket-7").json(&body).send().await?;

        let received = self.last_provider_request()?;
        let seen = received["messages"][0]["content"].as_str().unwrap_or_default();
        // The pseudonym comes back split across two events, and must still be restored.
        let pseudonym = &seen[seen.find('[').unwrap_or(0)..];
        let (start, end) = pseudonym.split_at(4);
        let pieces = ["To ", start, end, ": we refunded DE89 3704 00", "44 0532 0130 00 today."];
        for event in Dialect::Chat.events(&Turn::saying(&pieces), true) {
            events.send(event)?;
        }
        let (heard, _) = Dialect::Chat.heard(&response.text().await?);
        detail(format_args!("the app asks       {asked}\nthe provider sees  {seen}"))?;
        detail(format_args!(
            "it streams         {}\nthe app gets       {heard}",
            pieces.join("|")
        ))?;
        ensure!(
            !seen.contains(ADDRESS) && heard.contains(ADDRESS),
            "the demo expected a pseudonym"
        );
        show(&self.site, "audit list --session ticket-7", true)
    }
}
