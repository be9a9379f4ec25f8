"""Tests what a governed call returns, raises and sends, against a real Talon."""

import asyncio
import enum
import inspect
import json
import threading
import traceback
import unittest
from decimal import Decimal

import talon_actions as actions
from relay import Answer, Relay
from talon_actions import Talon, current_attempt, derived_id, governed
from talon_site import Site, eventually, key_of

AGENT = """
actions:
  definitions:
    refund:
      input_schema: &schema
        type: object
        additionalProperties: false
        required: [order, eur]
        properties: {order: {type: string}, eur: {type: number}, memo: {}}
      destination: {type: external}
    forwarded:
      input_schema: *schema
      destination: {type: http, url: "http://127.0.0.1:PORT", success: {status_codes: [201]}}
policies:
  approvals:
    expires_after: LIFETIME
    argument_rules:
      large: {actions: [refund], argument: eur, type: decimal, operator: gt, value: "100",
              effect: require_approval, approver_groups: [finance]}
      huge: {actions: [refund], argument: eur, type: decimal, operator: gt, value: "1000",
             effect: deny}
"""
NEEDS_APPROVAL = 500


def setUpModule():
    global site, destination
    destination = Relay(talon_port=0)
    unittest.addModuleCleanup(destination.close)
    agent = AGENT.replace("PORT", str(destination.server_port))
    lifetimes = {"a": "1h", "hasty": "1s"}
    site = Site(
        {name: agent.replace("LIFETIME", lifetimes[name]) for name in lifetimes}
    )
    unittest.addModuleCleanup(site.close)


def by_order(call):
    return call["order"]


def lose_request(forward):
    return None


def lose_answer(forward):
    forward()


class Case(unittest.TestCase):
    def setUp(self):
        self.relay = Relay(site.port)
        self.addCleanup(self.relay.close)
        self.talon = Talon(self.relay.url, key_of("a"))
        self.order = self._testMethodName
        self.effects = []

    def refund(self, order, eur=40, memo=None):
        self.effects.append((eur, memo))
        return "refunded"

    def govern(self, function=None, action="refund", **options):
        options = {"operation_id": by_order, "wait_seconds": 0} | options
        return governed(self.talon, action, **options)(function or self.refund)

    def status(self):
        return site.operation(self.order)["operation_status"]

    def assert_refused(self, code, function, *args):
        with self.assertRaises(actions.Refused) as raised:
            function(*args)
        self.assertEqual(raised.exception.code, code)


class Decisions(Case):
    def test_a_wait_that_ends_can_be_picked_up(self):
        refund = self.govern(wait_seconds=0.2)
        with self.assertRaises(actions.ApprovalPending) as raised:
            refund(self.order, NEEDS_APPROVAL)
        approval = site.operation(self.order)["approval"]
        self.assertEqual(raised.exception.operation.approval_id, approval["id"])
        self.assertEqual(self.effects, [])
        site.decide(self.order, "approve")
        self.assertEqual(refund(self.order, NEEDS_APPROVAL), "refunded")
        self.assertEqual(self.status(), "succeeded")

    def test_a_rejection_gives_its_reason(self):
        threading.Thread(target=site.decide, args=[self.order, "reject"]).start()
        with self.assertRaisesRegex(actions.ApprovalRejected, "checked the ledger"):
            self.govern(wait_seconds=60)(self.order, NEEDS_APPROVAL)
        self.assertEqual(self.effects, [])

    def test_expiry(self):
        self.talon = Talon(site.url, key_of("hasty"))
        with self.assertRaises(actions.ApprovalExpired):
            self.govern(wait_seconds=60)(self.order, NEEDS_APPROVAL)
        self.assertEqual(self.effects, [])

    def test_denial(self):
        self.assertRaises(actions.Denied, self.govern(), self.order, 5000)
        self.assertEqual(self.effects, [])

    def test_withdrawal_just_before_the_claim(self):
        def withdraw(forward):
            site.call(f"POST /v1/action-operations/{self.order}/cancel", key_of("a"))
            return forward()

        self.relay.faults["claim"] = withdraw
        self.assertRaises(actions.Cancelled, self.govern(), self.order)
        self.assertEqual(self.effects, [])

    def test_an_approval_does_not_cover_other_arguments(self):
        refund = self.govern()
        self.assertRaises(actions.ApprovalPending, refund, self.order, NEEDS_APPROVAL)
        site.decide(self.order, "approve")
        self.assert_refused("operation_conflict", refund, self.order, 900)
        self.assertEqual(self.effects, [])

    def test_an_action_that_talon_would_carry_out_is_not_claimed(self):
        destination.faults["establish"] = lose_request
        refund = self.govern(action="forwarded")
        self.assert_refused("action_not_external", refund, self.order)
        self.assertEqual((self.effects, destination.steps), ([], []))

    def test_the_id_in_the_answer_is_the_one_to_go_on_with(self):
        open_operation = {
            "operation_id": self.order,
            "action": "refund",
            "arguments": {"order": "another-id", "eur": 40, "memo": None},
        }
        answer = site.call("POST /v1/action-operations", key_of("a"), open_operation)
        answer["operation"]["a_later_field"] = True
        joined = Answer(200, json.dumps(answer).encode())
        self.relay.faults["establish"] = lambda forward: joined
        self.assertEqual(self.govern()("another-id"), "refunded")
        self.assertEqual(self.status(), "succeeded")

    def test_a_session_is_named_and_completed(self):
        refund = self.govern(session="ticket 7/ü")
        refund(self.order)
        session = site.operation(self.order)["session_id"]
        self.assertEqual(
            site.admin(f"GET /v1/sessions/{session}")["managed_by"], "python"
        )
        self.talon.complete_session("ticket 7/ü")
        self.assert_refused("session_completed", refund, "a-later-order")


class Exceptions(Case):
    def test_an_exception_is_unknown_and_blocks_a_second_try(self):
        def refund(order, eur=40):
            self.effects.append(order)
            raise TimeoutError

        with self.assertRaises(actions.OutcomeUnknown) as raised:
            self.govern(refund)(self.order)
        self.assertIsInstance(raised.exception.__cause__, TimeoutError)
        self.assertRaises(actions.OutcomeUnknown, self.govern(refund), self.order)
        self.assertEqual((self.status(), len(self.effects)), ("unknown", 1))

    def test_no_effect_permits_a_try_with_the_same_idempotency_key(self):
        attempts = []

        async def refund(order, eur=40):
            attempts.append(current_attempt())
            if len(attempts) == 1:
                raise actions.NoEffect

        with self.assertRaises(actions.AttemptFailed):
            asyncio.run(self.govern(refund)(self.order))
        self.assertEqual(self.status(), "failed")
        asyncio.run(self.govern(refund)(self.order))
        key = site.operation(self.order)["latest_attempt"]["idempotency_key"]
        self.assertEqual([attempt.idempotency_key for attempt in attempts], [key, key])
        self.assertRaises(RuntimeError, current_attempt)

    def test_no_effect_of_an_inner_function_does_not_clear_the_outer_one(self):
        def inner(order, eur=40):
            raise actions.NoEffect

        def outer(order, eur=40):
            self.govern(inner)("inner")

        self.assertRaises(actions.OutcomeUnknown, self.govern(outer), self.order)
        self.assertEqual(self.status(), "unknown")

    def test_an_interruption_is_unknown_and_passes_through(self):
        def refund(order, eur=40):
            raise KeyboardInterrupt

        self.assertRaises(KeyboardInterrupt, self.govern(refund), self.order)
        self.assertEqual(self.status(), "unknown")

    def test_a_task_that_is_cancelled_in_the_function_is_unknown(self):
        async def refund(order, eur=40):
            asyncio.current_task().cancel()
            await asyncio.sleep(60)

        with self.assertRaises(asyncio.CancelledError):
            asyncio.run(self.govern(refund)(self.order))
        self.assertEqual(self.status(), "unknown")

    def test_a_task_that_is_cancelled_while_it_waits_claims_nothing(self):
        async def refund(order, eur):
            self.effects.append(eur)

        async def cancel_and_approve():
            waiting = self.govern(refund, wait_seconds=60)(self.order, NEEDS_APPROVAL)
            task = asyncio.create_task(waiting)
            await asyncio.to_thread(eventually, lambda: "wait" in self.relay.steps)
            task.cancel()
            await asyncio.to_thread(site.decide, self.order, "approve")

        asyncio.run(cancel_and_approve())
        self.assertEqual((self.status(), self.effects), ("authorized", []))

    def test_work_that_is_only_promised_is_no_success(self):
        promise = asyncio.sleep(0)
        self.addCleanup(promise.close)
        refund = self.govern(lambda order, eur=40: promise)
        self.assertRaises(actions.OutcomeUnknown, refund, self.order)


class LostMessages(Case):
    def test_lost_requests_are_sent_again(self):
        for step in ["establish", "claim", "report"]:
            self.relay.faults[step] = lose_request
        self.assertEqual(self.govern()(self.order), "refunded")
        self.assertEqual(len(self.relay.steps), 6)
        self.assertEqual((self.status(), len(self.effects)), ("succeeded", 1))

    def test_lost_answers_to_establishing_and_reporting_do_no_harm(self):
        self.relay.faults = {"establish": lose_answer, "report": lose_answer}
        with self.assertNoLogs("talon_actions"):
            self.assertEqual(self.govern()(self.order), "refunded")
        self.assertEqual((self.status(), len(self.effects)), ("succeeded", 1))

    def test_an_overloaded_talon_and_a_cut_answer_are_asked_again(self):
        self.relay.faults["establish"] = lambda _: Answer(
            200, b"{", {"Content-Length": "9"}
        )
        self.relay.faults["claim"] = lambda _: Answer(503, b"")
        self.assertEqual(self.govern()(self.order), "refunded")

    def test_nothing_runs_on_a_claim_whose_answer_is_lost(self):
        self.relay.faults["claim"] = lose_answer
        self.assertRaises(actions.AttemptInProgress, self.govern(), self.order)
        self.assertEqual((self.status(), self.effects), ("executing", []))

    def test_a_report_that_never_arrives_keeps_the_result_and_is_logged(self):
        self.talon = Talon(self.relay.url, key_of("a"), retry_seconds=0)
        self.relay.faults["report"] = lose_request
        with self.assertLogs("talon_actions", "ERROR") as logs:
            self.assertEqual(self.govern()(self.order), "refunded")
        self.assertIn(self.order, logs.output[0])
        self.assertRaises(actions.AttemptInProgress, self.govern(), self.order)
        self.assertEqual(len(self.effects), 1)

    def test_a_talon_that_is_down_is_unavailable_until_it_is_back(self):
        self.talon = Talon(site.url, key_of("a"), retry_seconds=0.2)
        site.kill()
        try:
            self.assertRaises(actions.Unavailable, self.govern(), self.order)
        finally:
            site.start()
        self.assertEqual(self.effects, [])
        self.assertEqual(self.govern()(self.order), "refunded")


class Arguments(Case):
    def test_numbers_keep_their_digits_and_types(self):
        eur = Decimal("40.100000000000000000010")
        memo = {"all": [0.1, 1e-7, 40.0, 40, Decimal(7), 10**30, (True, None, 'é"\n')]}
        self.govern()(self.order, eur, memo)
        self.assertEqual(repr(self.effects), repr([(eur, memo)]))
        self.assertIn(str(eur), site.run(f"operations show {self.order}"))

    def test_the_function_gets_the_claims_arguments_and_not_the_callers(self):
        memo = ["as sent"]

        def change_both(forward):
            memo.append("added later")
            answer = forward()
            return Answer(answer.status, answer.body.replace(b"as sent", b"as claimed"))

        self.relay.faults["claim"] = change_both
        self.govern()(self.order, 40, memo)
        self.assertEqual(self.effects, [(40, ["as claimed"])])

    def test_context_is_passed_through_and_the_signature_is_kept(self):
        def refund(ledger: list, /, order: str, *, eur: int = 40) -> None:
            """Refund an order."""
            ledger.append(eur)

        wrapped = self.govern(refund, context=["ledger"])
        wrapped(self.effects, self.order)
        self.assertEqual(self.effects, [40])
        self.assertEqual(site.operation(self.order)["review"].keys(), {"order", "eur"})
        self.assertEqual(inspect.signature(wrapped), inspect.signature(refund))
        self.assertEqual(wrapped.__doc__, "Refund an order.")

    def test_bad_input_is_refused_before_any_request(self):
        endless = []
        endless.append(endless)
        cases = [
            (float("nan"), "arguments.memo is not a finite number"),
            (Decimal("Infinity"), "arguments.memo is not a finite number"),
            ({1: 2}, "has a key that is not a string"),
            ([b"bytes"], "is of type bytes"),
            (enum.StrEnum("Colour", "red").red, "is of type Colour"),
            (endless, "more than 32 levels"),
        ]
        for memo, message in cases:
            with self.assertRaisesRegex((TypeError, ValueError), message):
                self.govern()(self.order, 40, memo)
        for order in ["", "../x", "a b", "x" * 129, None]:
            self.assertRaisesRegex(
                ValueError, "an operation id is", self.govern(), order
            )
        self.assertRaisesRegex(ValueError, "session", self.govern(session="a\nb"), "x")
        self.assertEqual(self.relay.steps, [])

    def test_what_cannot_be_governed_is_refused_at_once(self):
        self.assertRaisesRegex(TypeError, "generator", self.govern, lambda: (yield))
        self.assertRaisesRegex(
            TypeError, "each parameter", self.govern, lambda **all: 1
        )
        self.assertRaisesRegex(TypeError, "not a parameter", self.govern, context=["x"])
        self.assertRaisesRegex(TypeError, "function", self.govern, operation_id="op-1")
        self.assertRaisesRegex(ValueError, "seconds", self.govern, wait_seconds=-1)

    def test_a_derived_id_is_accepted_where_its_source_is_not(self):
        number = "4111111111111111"
        self.assert_refused("invalid_request", self.govern(), number)
        refund = self.govern(operation_id=lambda call: derived_id(call["order"]))
        self.assertEqual(refund(number), "refunded")

    def test_derived_ids_never_change(self):
        self.assertEqual(derived_id("a", "b"), "op-dffenclikbodeajjafdigfnoifhgnbeg")
        self.assertNotEqual(derived_id("a", "bc"), derived_id("ab", "c"))
        self.assertRaises(ValueError, derived_id, "thread", None)


class TheKey(Case):
    def test_a_redirect_is_not_followed(self):
        target = Relay(site.port)
        self.addCleanup(target.close)
        for status in [301, 302, 303, 307, 308]:
            redirect = Answer(status, b"", {"Location": target.url})
            self.relay.faults["establish"] = lambda _, answer=redirect: answer
            with self.assertRaisesRegex(actions.Unavailable, "not followed"):
                self.govern()(self.order)
        self.assertEqual(target.steps, [])

    def test_no_error_holds_it(self):
        key = key_of("a")
        echo = json.dumps({"error": {"code": "bad", "message": f"got {key}"}}).encode()
        answers = [
            Answer(400, echo),
            Answer(200, key.encode()),
            Answer(200, echo * 50000),
        ]
        errors = []
        for answer in answers:
            self.relay.faults["establish"] = lambda _, answer=answer: answer
            with self.assertRaises(actions.TalonError) as raised:
                self.govern()(self.order)
            errors.append(raised.exception)
        for url, bad_key in [
            (site.url, key + "\n"),
            (f"http://a:{key}@127.0.0.1", key),
        ]:
            with self.assertRaises(ValueError) as raised:
                Talon(url, bad_key)
            errors.append(raised.exception)
        for error in errors:
            self.assertNotIn(key, "".join(traceback.format_exception(error)))
        self.assertIn("more than 2 MiB", str(errors[2]))
