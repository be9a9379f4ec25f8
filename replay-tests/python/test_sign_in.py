"""Signs in to the console in Chromium, through a real identity provider."""

import os

from playwright.sync_api import expect
from test_console import ConsoleCase

AGENT_KEY = os.environ["AGENT_KEY"]


class SignIn(ConsoleCase):
    def establish(self, operation, key):
        arguments = {"order": operation, "eur": 40}
        body = {"operation_id": operation, "action": "refund", "arguments": arguments}
        headers = {"authorization": f"Bearer {key}"}
        return self.agent.post("/v1/action-operations", data=body, headers=headers)

    def test_from_signing_in_to_a_key_and_an_approval(self):
        page = self.page
        page.goto("/console/keys")
        page.get_by_role("link", name="Sign in with your company account").click()
        page.get_by_label("Account").fill("ana")
        page.keyboard.press("Enter")
        expect(page.get_by_text("You have no keys")).to_be_visible()

        page.get_by_role("button", name="Make a key").click()
        key = page.locator("#key").inner_text()
        self.assertLessEqual(page.evaluate("document.documentElement.scrollWidth"), 390)
        self.assertEqual(self.establish("own", key).status, 202)
        page.reload()
        expect(page.get_by_role("button", name="Revoke")).to_have_count(1)

        page.get_by_role("link", name="Reviews").click()
        page.get_by_role("link", name="Review", exact=True).click()
        expect(page.get_by_text("Your own key asked for this")).to_be_visible()
        page.get_by_label("Reason").fill("A mistake of mine")
        page.get_by_role("button", name="Reject").click()
        page.locator("#decided a").click()
        expect(page.locator("#approval")).to_contain_text("ana@example.com: reject")

        self.assertEqual(self.establish("anothers", AGENT_KEY).status, 202)
        page.get_by_role("link", name="Reviews").first.click()
        page.get_by_role("link", name="Review", exact=True).click()
        page.get_by_role("button", name="Approve").click()
        page.locator("#decided a").click()
        expect(page.locator("h1 .badge")).to_have_text("Authorized")

        page.get_by_role("link", name="My keys").click()
        page.get_by_role("button", name="Revoke").click()
        expect(page.get_by_text("You have no keys")).to_be_visible()
        self.assertEqual(self.establish("late", key).status, 401)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in to Talon")).to_be_visible()
        self.assertEqual(self.errors, [])
