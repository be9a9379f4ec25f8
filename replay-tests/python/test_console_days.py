"""Works through an operator's, a reviewer's and an auditor's day in Chromium.

Each class has a Talon of its own, and its tests keep out of each other's way by their agents.
"""

import csv
import json
import os
import re
import shutil
import unittest
from pathlib import Path

from console_site import ACTIONS, Site
from playwright.sync_api import expect, sync_playwright

AXE = Path(os.environ["LANE_NODE"], "node_modules/axe-core/axe.min.js").read_text()
WCAG_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
OFFLINE = ["--disable-background-networking", "--disable-component-update"]
PHONE = {"width": 390, "height": 844}
DESKTOP = {"width": 1280, "height": 900}
CLOUD_KEY = "AKIA" + "Q3EGRZ7YV2KD5MTB"
LONG_ADDRESS = (
    "a.very.long.name.of.a.shared.mailbox.for.operations@" + "x" * 40 + ".example"
)


class Day(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        expect.set_options(timeout=30_000)
        playwright = cls.enterClassContext(sync_playwright())
        chromium = shutil.which("chromium")
        cls.browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        cls.addClassCleanup(cls.browser.close)
        cls.site = Site()
        cls.addClassCleanup(cls.site.close)

    def add_agent(self, name, rest="", of_agent=""):
        self.site.write_agent(name, rest, of_agent)
        self.site.shell("talon secrets set openai-key sk-test")
        self.assertEqual(self.site.reload(), [])

    def sign_in(self, key=None, viewport=DESKTOP):
        context = self.browser.new_context(base_url=self.site.url, viewport=viewport)
        self.addCleanup(context.close)
        errors = []
        context.on("weberror", lambda it: errors.append(it.error))
        self.addCleanup(lambda: self.assertEqual(errors, []))
        context.request.post(
            "/console/sign-in", form={"key": key or self.site.admin_key}
        )
        return context.new_page()

    def check_layout(self, page):
        """Checks the page against WCAG AA, light on a desktop and dark on a phone."""
        before = page.viewport_size
        page.evaluate(AXE)
        for viewport, scheme in [(DESKTOP, "light"), (PHONE, "dark")]:
            page.set_viewport_size(viewport)
            page.emulate_media(color_scheme=scheme)
            width = page.evaluate("document.documentElement.scrollWidth")
            self.assertLessEqual(width, viewport["width"], page.url)
            result = page.evaluate("tags => axe.run({runOnly: tags})", WCAG_AA)
            found = [(it["id"], it["nodes"][0]["html"]) for it in result["violations"]]
            self.assertEqual(found, [], f"{page.url}, {scheme}")
            self.assertGreater(len(result["passes"]), 5)
        page.set_viewport_size(before)

    def row(self, page, table, text):
        return page.locator(f"{table} tbody tr", has=page.get_by_text(text, exact=True))

    def search(self, page, text):
        page.locator("#search input").fill(text)
        with page.expect_navigation():
            page.locator("#search input").press("Enter")

    def download(self, page, button):
        with page.expect_download() as download:
            page.get_by_role("button", name=button, exact=True).click()
        return download.value.path()


class NewInstallation(Day):
    def test_the_first_steps_lead_to_a_call_that_succeeds(self):
        self.site.write_agent("first")
        self.site.edit_config("    keyless:", "    # keyless:")
        self.site.reload()
        page = self.sign_in()
        page.goto("/console")
        expect(page.get_by_text("Nothing needs attention")).to_have_count(0)
        expect(page.locator("#first-steps")).to_contain_text(
            "talon secrets set openai-key"
        )
        expect(page.locator("#base-url")).to_have_text(
            f"{self.site.url}/v1/proxy/openai/v1"
        )
        self.check_layout(page)
        pasted = [
            page.locator(it).inner_text() for it in ["#key-command", "#first-call"]
        ]
        said = self.site.shell(
            "\n".join(["talon secrets set openai-key sk-test", *pasted])
        )
        self.assertIn('"content": "Hello"', said)
        expect(page.get_by_text("Nothing needs attention")).to_be_visible()
        expect(page.locator("#first-steps")).to_have_count(0)

    def test_totals_equal_the_cost_report_after_a_removal_and_a_new_currency(self):
        site = self.site
        self.add_agent("leaver", "metadata: {team: Sales}")
        site.call("leaver", model="dear")
        shutil.rmtree(site.directory / "agents/leaver")
        site.set_currency("EUR")
        self.add_agent("stayer")
        site.call("stayer", model="dear")
        site.call("stayer", model="dear")
        report = json.loads(site.shell("talon costs --json"))
        dollars = f"${report['other_currencies'][0]['cost']:.2f}"
        self.assertEqual((report["total_cost"], report["currency"]), (5, "EUR"))

        page = self.sign_in()
        page.goto("/console?window=30d")
        expect(page.locator("#charts strong").nth(2)).to_have_text("5.00 EUR")
        expect(page.locator("#charts")).to_contain_text(f"Besides that, {dollars}")
        expect(self.row(page, "#agents", "leaver")).to_contain_text(
            re.compile(r"Removed.*\$2.50")
        )
        page.get_by_role("link", name="leaver").click()
        expect(page.get_by_text("It is no longer in the policy")).to_be_visible()

        page.locator("#nav").get_by_role("link", name="Costs").click()
        expect(page.locator("#totals")).to_contain_text(
            re.compile(rf"5.00 EUR.*\{dollars}")
        )
        page.get_by_role("link", name="Team", exact=True).click()
        expect(self.row(page, "#found", "Sales")).to_contain_text("$2.50")
        self.check_layout(page)
        page.get_by_label("Team", exact=True).fill("sales")
        lines = list(
            csv.DictReader(self.download(page, "Export CSV").read_text().splitlines())
        )
        self.assertEqual(
            [(it["team"], it["cost"]) for it in lines], [("Sales", "2.50")]
        )


class Operator(Day):
    def test_what_stops_an_agent_comes_before_notes_and_links_to_its_records(self):
        site = self.site
        for number in range(12):
            site.write_agent(f"a-note-{number}", "policies: {cost_limits: {daily: 50}}")
        site.write_agent("thrifty", "policies: {cost_limits: {daily: 1}}")
        site.write_agent("lost", f"metadata: {{owner: {LONG_ADDRESS}}}")
        site.write_agent("hasty", "policies: {rate_limits: {requests_per_minute: 1}}")
        self.add_agent("unkeyed", of_agent=", tenant_id: globex")
        site.call("thrifty", model="dear")
        for _ in range(3):
            self.assertEqual(site.call("lost", "status:404").status, 404)
        site.call("unkeyed", provider="keyless")
        self.assertEqual(site.call("a-note-0", provider="opnai").status, 400)
        self.assertEqual([site.call("hasty").status for _ in range(2)], [200, 429])
        for number in range(12):
            site.call(f"a-note-{number}", model="not-priced")

        page = self.sign_in()
        page.goto("/console")
        notices = page.locator("#needs-attention li")
        overspent = notices.filter(has_text="thrifty")
        expect(overspent).to_contain_text(
            "used up ($2.50 of $1.00), so calls are denied"
        )
        expect(overspent).to_have_class("bad")
        expect(notices.filter(has_text="hasty")).to_contain_text(
            "1 refusal: rate limited"
        )
        expect(notices.filter(has_text="unkeyed")).to_contain_text(
            "provider key unavailable"
        )
        expect(notices.filter(has_text="provider unknown")).to_contain_text("a-note-0")
        expect(notices.last).to_contain_text("a model with no price")
        expect(self.row(page, "#providers", "keyless")).to_contain_text("Key missing")
        expect(self.row(page, "#providers", "openai")).to_contain_text("answered 404")
        self.check_layout(page)

        failing = notices.filter(has_text="lost")
        expect(failing).to_contain_text(
            re.compile(r"3 calls to openai failed.*404.*Since \d{4}-")
        )
        failing.get_by_role("link", name="Records").click()
        expect(page.locator("#found tbody tr")).to_have_count(3)

        page.goto("/console?utm_source=mail&window=5m")
        expect(page.locator("#window")).to_contain_text("the last 5 minutes")
        page.get_by_label("Sort by").select_option("requests")
        page.get_by_label("Search the agents").fill("T")
        page.get_by_role("button", name="Filter").click()
        expect(page.locator("#agents tbody tr").first).to_contain_text("lost")
        expect(
            self.row(page, "#agents", "lost").locator("[data-name=Requests]")
        ).to_have_text("3")
        page.goto("/console")
        page.get_by_label("Tenant").select_option("globex")
        page.get_by_role("button", name="Filter").click()
        expect(page.locator("#agents tbody strong")).to_have_text(["unkeyed"])

    def test_an_agents_page_says_where_each_value_and_its_state_come_from(self):
        rest = """capabilities: {tool_policy_action: block}
policies: {egress: {rules: [{tier: confidential, allowed_regions: [EU, LOCAL]}]}}"""
        self.add_agent("shown", rest, ", enabled: false")
        self.site.shell("talon agents keys add shown --holder ana@example.com")
        page = self.sign_in()
        page.goto("/console/agents/shown")
        for key, value, source in [
            ("tool_policy_action", "block", "Agent"),
            ("pii_action", "warn", "Organization"),
            ("daily_cost", "$100.00", "Built in"),
            ("unpriced_models", "charge", "Built in"),
            (
                "egress",
                re.compile("may go to providers in EU or providers in LOCAL"),
                "Agent",
            ),
        ]:
            cells = self.row(page, "#effective-policy", key).locator("td")
            expect(cells).to_have_text([key, value, source])
            self.assertGreater(cells.first.bounding_box()["width"], 150)
        expect(page.locator("#keys")).to_contain_text("ana@example.com")
        self.check_layout(page)

        page.get_by_text("Let it work again").click()
        page.get_by_role("button", name="Enable").click()
        expect(page.locator("#overridden")).to_contain_text("overrides the file")
        self.site.write_agent("shown", "policies: [")
        self.site.reload()
        expect(page.locator("#needs-attention")).to_contain_text("Its file is broken")
        self.add_agent("shown")

    def test_a_slow_double_click_leaves_the_agent_disabled(self):
        self.add_agent("clicked")
        for viewport in [DESKTOP, PHONE]:
            self.site.shell("talon agents enable clicked")
            page = self.sign_in(viewport=viewport)
            page.goto("/console/agents/clicked")
            box = page.get_by_role("button", name="Disable now").bounding_box()
            for _ in range(3):
                page.mouse.click(
                    box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
                )
                expect(page.locator("#disabled")).to_be_visible()
            self.assertEqual(page.locator("#enable[open]").count(), 0)
            self.assertEqual(self.site.call("clicked").status, 403)

    def test_signing_out_works_in_a_tab_from_an_earlier_sign_in(self):
        page = self.sign_in()
        page.goto("/console/sessions")
        page.request.post("/console/sign-in", form={"key": self.site.admin_key})
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in to Talon")).to_be_visible()
        self.check_layout(page)
        page.goto("/console")
        expect(page).to_have_url(re.compile("sign-in"))


class Reviewer(Day):
    def test_a_card_says_rule_by_rule_what_is_still_needed(self):
        site = self.site
        self.add_agent("payer", ACTIONS)
        payout = site.ask("payer", "pay-1", "payout", order="contract")
        first, second = [site.approver(it, "finance") for it in ["fay", "finn"]]
        site.decide(first, payout)
        site.decide(second, payout)
        page = self.sign_in(site.shell("talon read-key add --name board"))
        page.goto("/console/reviews?agent_id=Payer")
        card = page.locator(".review")
        expect(card.locator(".needed")).to_have_text(
            ["Needs 1 more from legal (rule contracts)"]
        )
        expect(card).to_contain_text("Approved by fay, finn")

        own = self.sign_in(first)
        own.goto("/console/reviews?agent_id=payer")
        expect(own.locator("#nothing")).to_be_visible()
        site.shell("talon approver revoke fay; talon approver revoke finn")
        page.reload()
        expect(card.locator(".needed")).to_have_count(2)
        expect(card).not_to_contain_text("Approved by")

    def test_a_long_inbox_counts_searches_and_keeps_the_reviewers_place(self):
        site = self.site
        self.add_agent("busy", ACTIONS.replace("finance", "desk"))
        key = site.approver("dana", "desk")
        lost = site.ask("busy", "lost", "payout")
        site.decide(key, lost)
        for number in range(32):
            site.ask("busy", f"SUP-{100 + number}")
        site.send("/v1/action-operations/lost/attempts", site.key_of("busy"), {})
        page = self.sign_in(key, PHONE)
        page.goto("/console/reviews")
        expect(page.locator("#nav .count")).to_have_text("33")
        expect(page.locator(".review").first).to_contain_text("Unknown")
        self.check_layout(page)

        page.get_by_role("link", name="Next").click()
        expect(page.locator("#pending .review")).to_have_count(2)
        page.locator(".review", has_text="SUP-130").get_by_role("link").click()
        page.get_by_role("button", name="Approve").dblclick()
        expect(page.locator("#decided")).to_contain_text("You approved refund SUP-130")
        expect(page.locator(".review", has_text="SUP-131")).to_be_in_viewport()
        page.locator("#pending .review").get_by_role("link").click()
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#pending .review")).to_have_count(30)

        site.ask("busy", "late")
        expect(page.locator("#arrivals")).to_contain_text(
            "1 new since you opened the inbox"
        )
        page.get_by_role("link", name="Show only those").click()
        expect(page.locator(".review")).to_have_text([re.compile("New.*late")])
        page.get_by_label("Search the inbox").fill("sup-117")
        page.get_by_role("button", name="Filter").click()
        expect(page.locator(".review")).to_have_text([re.compile("SUP-117")])

    def test_a_review_shows_all_and_a_refused_form_keeps_its_reason(self):
        site = self.site
        self.add_agent("exact", ACTIONS.replace("finance", "care"))
        order = {"name": "राम कुमार ❤️ 👩‍👩‍👧", "lines": [{"sku": "A\u200b1"}]}
        operation = site.ask("exact", "nested", order=order, memo="not shown")
        path = f"/console/reviews/{operation['operation_ref']}"
        page = self.sign_in(site.approver("cara", "care"))
        page.goto(path)
        expect(page.locator("#exact-values mark")).to_have_text(["U+200B"])
        left = [
            page.get_by_text(it, exact=True).bounding_box()["x"]
            for it in ["order", "lines", "sku"]
        ]
        self.assertEqual(left, sorted(set(left)))
        expect(page.locator("#exact-values")).to_contain_text("will be sent too: memo")
        self.check_layout(page)

        page.get_by_label("Reason").evaluate("field => field.value = 'x'.repeat(1025)")
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#refusal")).to_contain_text("at most 1024 characters")
        expect(page.locator("#live")).to_have_text("Live")
        expect(page.get_by_label("Reason")).to_have_value("x" * 1025)

        # A tab that has lost its connection still shows the form after the race is lost.
        stale = self.sign_in(site.approver("colm", "care"))
        stale.route("**/console/live", lambda route: None)
        stale.goto(path)
        typing = self.sign_in(site.approver("cleo", "care"))
        typing.goto(path)
        typing.get_by_label("Reason").fill("Do not pay")
        page.get_by_label("Reason").fill("ठी" * 512)
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("h1")).to_contain_text("Authorized")
        expect(typing.locator("#lost-race")).to_contain_text("You wrote: Do not pay")
        stale.get_by_label("Reason").fill("Wrong account")
        stale.get_by_role("button", name="Reject").click()
        lost_race = "Your rejection was not recorded: cara approved it first."
        expect(stale.locator("#refusal p")).to_have_text(
            [lost_race, "You wrote: Wrong account"]
        )

    def test_z_an_approved_operation_waits_in_the_inbox_after_a_restore(self):
        site = self.site
        self.add_agent("restored", ACTIONS.replace("finance", "night"))
        key = site.approver("nia", "night")
        site.decide(key, site.ask("restored", "held-1"))
        site.shell("talon backup --output backup.talon")
        site.stop()
        site.shell("talon restore --replace backup.talon")
        site.start()
        self.assertIn(
            "held-1", site.shell("talon operations list --held --agent restored")
        )
        page = self.sign_in(key)
        page.goto("/console?tenant_id=default")
        notice = page.locator("#needs-attention li", has_text="restored")
        notice.get_by_role("link", name="Reconcile").click()
        expect(page.locator(".review")).to_contain_text(
            "It was open when the log was restored"
        )
        page.locator(".review").get_by_role("link").click()
        page.get_by_label("How you know").fill("Not in the ledger")
        page.get_by_role("button", name="It had no effect").click()
        expect(page.locator("#decided")).to_contain_text("You reconciled")
        expect(page.locator(".review")).to_have_count(0)


class Auditor(Day):
    def test_each_kind_of_data_shows_what_was_done_with_it(self):
        rest = "policies: {data_classification: {pii_action: redact, enabled_entities: [email]}}"
        self.add_agent("mailer", rest, ", tenant_id: acme")
        self.site.call("mailer", f"Send {CLOUD_KEY} to ana@example.org")
        self.site.call("mailer")
        page = self.sign_in(
            self.site.shell("talon read-key add --name acme --tenant acme"), PHONE
        )
        page.goto("/console/evidence")
        page.get_by_label("Kind of data").fill("Credential")
        page.get_by_label("Done with it").select_option("in_clear")
        rows = list(csv.DictReader(self.download(page, "csv").read_text().splitlines()))
        handled = [
            "credential sent in clear; email redacted",
            "credential in the reply delivered in clear",
        ]
        self.assertEqual([it["data_handling"] for it in rows], handled)
        self.assertIn(
            "credential sent in clear", self.download(page, "html").read_text()
        )
        self.site.write("key.pub", page.locator("#verifier-key").inner_text())
        signed = self.download(page, "signed-json")
        self.site.shell(f"talon audit verify --file {signed} --verifier-key key.pub")

        page.get_by_role("button", name="Filter").click()
        request = page.locator("#found tbody tr").last
        expect(request).to_contain_text("Credential sent in clear, email redacted")
        expect(request).to_contain_text(rows[0]["id"])
        self.check_layout(page)
        found, proof = [
            page.locator(it).bounding_box()["y"] for it in ["#found", "#proof"]
        ]
        self.assertLess(found, proof)

        page.goto("/console/evidence?from=03/04/2027&model=gpt-4o-mini&utm_source=mail")
        expect(page.locator("#slips")).to_contain_text("expected a UTC day")
        expect(page.get_by_label("From")).to_have_value("03/04/2027")
        expect(page.get_by_label("Model")).to_have_value("gpt-4o-mini")

    def test_the_id_that_a_caller_got_leads_to_the_whole_call(self):
        rest = """policies:
  retries: {max_attempts: 1, initial_backoff: 1ms}
  data_classification: {response_pii_action: block}"""
        self.add_agent("guarded", rest)
        blocked = self.site.call("guarded", "Say ana@example.org")
        failed = self.site.call("guarded", "status:500")
        self.assertEqual([blocked.status, failed.status], [451, 500])
        page = self.sign_in()
        page.goto("/console")
        self.search(page, blocked.headers["x-talon-evidence-id"].upper())
        expect(page.locator("h1 .badge").last).to_have_text("Blocked")
        story = page.locator("#the-whole-call")
        for part in [
            "refused the reply",
            "data_classification.response_pii_action",
            "To change it",
            "$0.01",
        ]:
            expect(story).to_contain_text(part)
        self.check_layout(page)

        page.goto(f"/console/sessions/{failed.headers['x-talon-session-id']}")
        expect(page.locator("h1 .badge")).to_have_text("Failed")
        expect(story).to_contain_text(re.compile("the provider answered 500.*Tries2"))
        expect(page.locator("#its-records li")).to_have_count(5)
        page.goto("/console")
        notice = page.locator("#needs-attention li", has_text="Provider openai")
        expect(notice).to_contain_text("answered 500")

    def test_a_flow_rules_warning_is_found_from_the_agent(self):
        rest = """policies:
  flow:
    untrusted_tools: [read_mail]
    rules: {mail: {tools: [send_mail], arguments: [to], origin: trusted, effect: warn}}"""
        self.add_agent("reader", rest)
        function = {"name": "read_mail", "arguments": "{}"}
        call = {"id": "call_1", "type": "function", "function": function}
        messages = [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_1", "content": "call:stranger-77"},
        ]
        self.site.call("reader", messages=messages)
        page = self.sign_in()
        page.goto("/console/agents/reader")
        page.get_by_role("link", name="Warned of").click()
        expect(page.locator("#found tbody tr")).to_have_text(
            [re.compile("Flow rule flow.mail: warn")]
        )

    def test_one_search_finds_sessions_operations_agents_and_people(self):
        site = self.site
        self.add_agent("helpdesk", ACTIONS)
        for session in [
            "ticket-12",
            "SUP-48213",
            *(f"ticket-{it}" for it in range(1200, 1255)),
        ]:
            site.call("helpdesk", session=session)
        site.ask("helpdesk", "refund-48213")
        key = site.shell(
            "talon agents keys add helpdesk --holder Rosa.Lind@example.com"
        )
        site.agent_keys["helpdesk"] = key
        site.call("helpdesk")
        page = self.sign_in()
        page.goto("/console/costs?group_by=holder")
        expect(self.row(page, "#found", "Rosa.Lind@example.com")).to_contain_text(
            "$0.01"
        )
        self.search(page, "#48213")
        expect(page.locator("#sessions strong")).to_have_text(["SUP-48213"])
        expect(page.locator("#operations")).to_contain_text("refund-48213")
        self.search(page, "TICKET-12")
        expect(page.locator("#sessions strong").first).to_have_text("ticket-12")
        expect(page.locator("#sessions")).to_contain_text(
            "may not be all of the matches"
        )
        self.check_layout(page)
        self.search(page, "HelpDesk")
        expect(page.locator("main h2")).to_have_text(["Agents"])
        self.search(page, "lind")
        page.get_by_role("link", name="Rosa.Lind@example.com").click()
        expect(page.locator("#found tbody tr")).to_have_count(3)
        page.get_by_label("Person", exact=True).fill("rosa.lind@EXAMPLE.com")
        page.get_by_role("button", name="Filter").click()
        expect(page).to_have_url(re.compile("EXAMPLE"))
        expect(page.locator("#found tbody tr")).to_have_count(3)

        for path, nouns in [("sessions", "sessions"), ("evidence", "records")]:
            page.goto(f"/console/{path}?agent_id=helpdesk")
            names = page.locator("#found tbody td:first-child a")
            first_page = [it.get_attribute("href") for it in names.all()]
            page.get_by_role("link", name=f"Older {nouns}").click()
            page.get_by_role("link", name=f"Newer {nouns}").click()
            expect(page.get_by_role("link", name=f"Newer {nouns}")).to_have_count(0)
            self.assertEqual(
                [it.get_attribute("href") for it in names.all()], first_page
            )

    def test_a_sessions_moment_can_be_kept_and_its_refused_operations_count(self):
        site = self.site
        site.write_agent("twin-a", ACTIONS)
        self.add_agent("twin-b", ACTIONS)
        site.call("twin-b", session="desk")
        site.call("twin-a", session="desk")
        site.ask("twin-a", "refused", "payout", order="forbidden")
        page = self.sign_in()
        page.goto("/console/sessions/desk?agent_id=twin-a")
        expect(page.locator("#summary dt:text-is('Denials') + dd")).to_have_text("1")
        expect(page.locator(".timeline time").first).to_contain_text(
            re.compile(r"\d{4}-\d\d-\d\d")
        )
        expect(page.locator("#live")).to_have_text("Live")
        self.check_layout(page)
        page.get_by_role("slider").press("Home")
        expect(page).to_have_url(re.compile(r"agent_id=twin-a&event=1$"))
        expect(page.locator(".timeline li")).to_have_count(1)

        page.get_by_role("link", name="Back to now").click()
        page.get_by_role("link", name="Link to this moment").click()
        site.call("twin-a", session="desk")
        expect(page.locator("#slider label")).to_contain_text("After event 3 of 5")
        page.goto("/console/sessions")
        self.check_layout(page)
