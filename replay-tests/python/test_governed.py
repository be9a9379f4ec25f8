"""Kills a governed function's process at each point of its work, and counts the effects."""

import functools
import signal
import subprocess
import sys
import threading
import unittest
from pathlib import Path

from relay import Relay
from talon_site import Site, eventually

WORKER = Path(__file__).with_name("governed_worker.py")
AGENT = """
actions:
  definitions:
    refund:
      input_schema: &schema
        type: object
        additionalProperties: false
        properties: {order: {type: string}, eur: {type: number}}
      destination: {type: external}
    hasty_refund:
      input_schema: *schema
      destination: {type: external, report_within: 500ms}
policies:
  approvals:
    rules:
      refunds: {actions: [refund, hasty_refund], approver_groups: [finance]}
"""


def setUpModule():
    global site
    site = Site({"a": AGENT})
    unittest.addModuleCleanup(site.close)


class Crashes(unittest.TestCase):
    style = "sync"

    def setUp(self):
        self.relay = Relay(site.port)
        self.addCleanup(self.relay.close)
        self.order = f"{self.style}-{self._testMethodName}"
        self.action = "refund"

    def start(self, crash_point="nowhere"):
        words = [self.relay.url, self.style, self.action, self.order, crash_point]
        worker = subprocess.Popen(
            [sys.executable, "-B", WORKER, *words],
            cwd=site.path,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(worker.kill)
        return worker

    def ending_of(self, worker):
        printed, _ = worker.communicate(timeout=60)
        return "killed" if worker.returncode == -signal.SIGKILL else printed.strip()

    def crash_at(self, step, *, reaches_talon, approve=True):
        """Runs a worker, and kills it while its request of this step is at the relay."""
        workers = []

        def kill(forward):
            if reaches_talon:
                forward()
            eventually(lambda: workers)[0].kill()

        self.relay.faults[step] = kill
        workers.append(self.start())
        if approve:
            site.decide(self.order, "approve")
        self.assertEqual(self.ending_of(workers[0]), "killed")

    def crash_inside(self, crash_point):
        worker = self.start(crash_point)
        site.decide(self.order, "approve")
        self.assertEqual(self.ending_of(worker), "killed")

    def assert_next_run(self, ending, *, effects):
        self.assertEqual(self.ending_of(self.start()), ending)
        self.assertEqual(site.refunds(self.order), ["40"] * effects)

    def assert_refunds_once(self):
        self.assertEqual(site.refunds(self.order), [])
        self.assert_next_run("refunded", effects=1)
        self.assert_next_run("AlreadySucceeded", effects=1)

    def assert_blocked_until_found_done(self):
        self.assert_next_run("OutcomeUnknown", effects=1)
        site.reconcile(self.order, "succeeded")
        self.assert_next_run("AlreadySucceeded", effects=1)

    def assert_blocked_until_found_undone(self):
        self.assert_next_run("OutcomeUnknown", effects=0)
        site.reconcile(self.order, "failed")
        self.assert_refunds_once()

    def test_after_establishing(self):
        self.crash_at("establish", reaches_talon=True, approve=False)
        site.decide(self.order, "approve")
        self.assert_refunds_once()

    def test_while_waiting(self):
        self.crash_at("wait", reaches_talon=False, approve=False)
        site.decide(self.order, "approve")
        self.assert_refunds_once()

    def test_before_the_claim(self):
        self.crash_at("claim", reaches_talon=False)
        self.assert_refunds_once()

    def test_after_the_claim(self):
        self.action = "hasty_refund"
        self.crash_at("claim", reaches_talon=True)
        self.assert_blocked_until_found_undone()

    def test_inside_the_function_before_its_effect(self):
        self.action = "hasty_refund"
        self.crash_inside("before-the-effect")
        self.assert_blocked_until_found_undone()

    def test_inside_the_function_after_its_effect(self):
        self.action = "hasty_refund"
        self.crash_inside("after-the-effect")
        self.assert_blocked_until_found_done()

    def test_before_the_report(self):
        self.action = "hasty_refund"
        self.crash_at("report", reaches_talon=False)
        self.assert_blocked_until_found_done()

    def test_after_the_report(self):
        self.crash_at("report", reaches_talon=True)
        self.assert_next_run("AlreadySucceeded", effects=1)

    def test_talon_is_killed_during_each_step(self):
        restarted_at = []
        decided = threading.Event()

        def restart(step, forward):
            if step == "establish":
                forward()
            if step == "claim":
                # The restart must not cut off the answer to the approver.
                decided.wait(60)
            site.kill()
            site.start()
            restarted_at.append(step)

        steps = ["establish", "wait", "claim", "report"]
        for step in steps:
            self.relay.faults[step] = functools.partial(restart, step)
        worker = self.start()
        eventually(lambda: "wait" in restarted_at)
        site.decide(self.order, "approve")
        decided.set()
        self.assertEqual(self.ending_of(worker), "refunded")
        self.assertEqual(restarted_at, steps)
        self.assertEqual(site.operation(self.order)["operation_status"], "succeeded")
        self.assertEqual(site.refunds(self.order), ["40"])

    def test_workers_that_race_act_once(self):
        workers = [self.start() for _ in range(4)]
        eventually(lambda: self.relay.steps.count("establish") == 4)
        site.decide(self.order, "approve")
        endings = sorted(self.ending_of(worker) for worker in workers)
        self.assertEqual(endings, ["AlreadySucceeded"] * 3 + ["refunded"])
        self.assertEqual(site.refunds(self.order), ["40"])


class AsyncCrashes(Crashes):
    style = "async"
