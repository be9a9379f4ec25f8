//! Tests that no total mixes currencies, or leaves one out.

use serde_json::json;
use talon_standins::Turn;

use super::*;

#[tokio::test]
async fn spend_in_an_earlier_currency_is_shown_beside_todays() {
    let rig = proxy("{}", "policies: {cost_limits: {daily: 20}}").await;
    let call = async |input_tokens| {
        rig.provider.will(Turn { usage: Some((input_tokens, 0)), ..Turn::default() });
        assert_eq!(code_of(rig.chat("hi")).await, "200");
    };
    call(18_420).await;
    rig.site.write("pricing/models.yaml", format!("currency: EUR\n{PRICES}")).unwrap();
    rig.reload().await;
    let report = rig.admin("GET /v1/costs").await;
    assert_eq!((&report["total_cost"], &report["currency"]), (&json!(18.42), &json!("USD")));
    assert_says(rig.site.run("costs").unwrap(), "(UTC): $18.42.");

    // The dollars do not count against the cap, which is now in euros.
    call(2400).await;
    let dollars = json!([{ "currency": "USD", "cost": 18.42, "estimated_cost": 0.0 }]);
    let budget = rig.admin("GET /v1/agents/a").await["budgets"][0].take();
    let views = [
        (rig.admin("GET /v1/costs").await, "total_cost"),
        (rig.session().await, "total_cost"),
        (budget, "spent"),
    ];
    for (view, total) in views {
        assert_eq!(
            [&view[total], &view["currency"], &view["other_currencies"]],
            [&json!(2.4), &json!("EUR"), &dollars]
        );
    }
    for words in ["costs", "costs --session s", "session show s", "session list"] {
        assert_says(rig.site.run(words).unwrap(), "2.40 EUR and $18.42");
    }
    assert_says(
        rig.site.run("agents show a").unwrap(),
        "2.40 EUR of 20.00 EUR, and $18.42 not counted",
    );
    assert_says(
        rig.site.run("replay what-if --config talon.config.yaml").unwrap(),
        "2.40 EUR and $18.42 as recorded",
    );

    call(17_000).await;
    assert_eq!(code_of(rig.chat("hi")).await, "403 budget_exceeded");
    rig.site.run("replay check").unwrap();
}
