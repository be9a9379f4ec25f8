"""Drives the console in the Chromium on the PATH, at the width of a phone."""

import os
import re
import shutil
import unittest

from playwright.sync_api import expect, sync_playwright

TALON = os.environ["TALON_URL"]
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class ConsoleCase(unittest.TestCase):
    """A page in a browser, and a client with the agent's key."""

    def setUp(self):
        expect.set_options(timeout=30_000)
        playwright = self.enterContext(sync_playwright())
        chromium = shutil.which("chromium")
        self.assertIsNotNone(chromium, "chromium is not on the PATH")
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        self.addCleanup(browser.close)
        self.page = browser.new_page(
            base_url=TALON, viewport={"width": 390, "height": 844}
        )
        self.errors, self.asked = [], []
        self.page.on("pageerror", lambda it: self.errors.append(it))
        self.page.on(
            "console", lambda it: it.type == "error" and self.errors.append(it.text)
        )
        self.page.on("request", lambda it: self.asked.append(it.url))
        key = {
            "authorization": f"Bearer {os.environ['AGENT_KEY']}",
            "x-talon-session-id": "flow",
        }
        self.agent = playwright.request.new_context(
            base_url=TALON, extra_http_headers=key
        )


class Console(ConsoleCase):
    def ask(self, operation, order):
        arguments = {"order": order, "eur": 40}
        body = {"operation_id": operation, "action": "refund", "arguments": arguments}
        self.assertEqual(
            self.agent.post("/v1/action-operations", data=body).status, 202
        )

    def fact(self, name):
        return self.page.locator(f"#summary dt:text-is('{name}') + dd")

    def test_an_approval_from_its_arrival_to_its_effect(self):
        page = self.page
        page.goto("/console/reviews")
        expect(page.get_by_label("Key")).to_be_focused()
        page.keyboard.type(os.environ["APPROVER_KEY"])
        page.keyboard.press("Enter")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        expect(page.locator("#live")).to_have_text("Live")
        self.assertEqual(page.evaluate("document.cookie"), "")

        self.ask("op-1", MARKUP + "\u202e")
        expect(page.locator(".review .values")).to_contain_text(MARKUP + "U+202E")
        page.get_by_role("link", name="Review", exact=True).click()
        expect(page.locator("#exact-values")).to_contain_text(MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)
        self.assertLessEqual(page.evaluate("document.documentElement.scrollWidth"), 390)

        page.get_by_label("Reason").fill("Checked the ledger")
        self.ask("op-2", "A-2")
        expect(page.locator("#nav .count")).to_have_text("2")
        expect(page.get_by_label("Reason")).to_have_value("Checked the ledger")
        page.get_by_role("button", name="Approve").press("Enter")
        page.locator("#decided a").click()
        expect(page.locator("h1 .badge")).to_have_text("Authorized")
        self.assertTrue(self.agent.post("/v1/action-operations/op-1/attempts").ok)
        expect(page.locator("h1 .badge")).to_have_text("Succeeded")

        page.get_by_role("link", name="flow").click()
        expect(page.locator("#live")).to_have_text("Live")
        expect(page.locator("#operations [data-status=succeeded]")).to_have_count(2)
        for key, event, pending in [
            ("Home", 1, 1),
            ("ArrowRight", 2, 1),
            ("ArrowRight", 3, 2),
        ]:
            page.get_by_role("slider").press(key)
            expect(page).to_have_url(re.compile(rf"\?event={event}$"))
            expect(page.locator(".timeline li")).to_have_count(event)
            expect(self.fact("Pending approvals")).to_have_text(str(pending))
        expect(page.locator("[data-status=succeeded]")).to_have_count(0)

        self.assertEqual(self.errors, [])
        self.assertEqual([it for it in self.asked if not it.startswith(TALON)], [])
