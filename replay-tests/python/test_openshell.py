"""Builds calls to a gateway with OpenShell's own SDK, and reads Talon's amendments with it.

The Rust test takes the calls through the interceptor, between the two classes here.
"""

import json
import os
import unittest
from pathlib import Path

from google.protobuf import json_format
from openshell._proto import openshell_pb2 as api
from openshell._proto import sandbox_pb2 as policies

CALLS_FILE = Path(os.environ["CALLS_FILE"])
ALLOWED = "allowed"
BYPASS = "policy_bypasses_talon"
BY_NAME = {"endpoints": [{"host": "api.openai.com", "port": 443}]}
BY_ADDRESS = {"endpoints": [{"allowed_ips": ["0.0.0.0/0"], "ports": [443]}]}
LABELS = {"talon-agent": "a"}
ENTRIES = {
    "open": {
        "middleware": "talon",
        "on_error": "fail_open",
        "endpoints": {"include": ["**.com"], "exclude": ["api.openai.com"]},
    },
    "later": {
        "middleware": "openshell/regex",
        "order": 70,
        "config": {"mode": "redact"},
        "endpoints": {"include": ["**"]},
    },
}
CEDAR = 'permit (principal, action, resource == Sandbox::NetworkEndpoint::"a.org:443");'


def cases():
    plain = policies.SandboxPolicy(version=1, network_policies={"models": BY_NAME})
    fails_open = policies.SandboxPolicy(version=1, network_middlewares=ENTRIES)
    cedar = policies.SandboxPolicy(cedar_policy={"source": CEDAR})
    any_host = policies.SandboxPolicy(
        cedar_policy={"source": "permit (principal, action, resource);"}
    )
    metadata = {"id": "made-by-the-sdk", "name": "job", "labels": LABELS}
    return [
        (api.CreateSandboxRequest(labels=LABELS, spec={"policy": plain}), ALLOWED),
        (
            api.CreateSandboxRequest(labels={"talon-agent": "b"}),
            "agent_claim_not_allowed",
        ),
        (api.UpdateConfigRequest(sandbox="job", policy=fails_open), ALLOWED),
        (api.UpdateConfigRequest(sandbox="job", policy=cedar), ALLOWED),
        (api.UpdateConfigRequest(sandbox="job", policy=any_host), BYPASS),
        (
            api.UpdateConfigRequest(
                merge_operations=[{"add_rule": {"rule": BY_ADDRESS}}]
            ),
            BYPASS,
        ),
        (
            api.UpdateConfigRequest(
                setting_key="policy", delete_setting=True, **{"global": True}
            ),
            "global_policy_removal_not_allowed",
        ),
        (
            api.SubmitPolicyAnalysisRequest(
                proposed_chunks=[{"proposed_rule": BY_ADDRESS}]
            ),
            BYPASS,
        ),
        (api.EditDraftChunkRequest(proposed_rule=BY_ADDRESS), BYPASS),
        (api.ImportProviderProfilesRequest(profiles=[{"profile": BY_ADDRESS}]), BYPASS),
        (api.UpdateProviderProfilesRequest(profile={"profile": BY_ADDRESS}), BYPASS),
        (api.SandboxResponse(sandbox={"metadata": metadata}), ALLOWED),
        (
            api.DeleteSandboxResponse(sandbox_id="made-by-the-sdk"),
            "workload_identity_unbound",
        ),
    ]


def method_of(message):
    """The first of the gateway's methods that takes or gives this message."""
    methods = api.DESCRIPTOR.services_by_name["OpenShell"].methods
    return next(
        method.name
        for method in methods
        if message.DESCRIPTOR in (method.input_type, method.output_type)
    )


class WriteCalls(unittest.TestCase):
    def test_every_call_is_written(self):
        calls = [
            {
                "method": method_of(message),
                "is_response": message.DESCRIPTOR.name.endswith("Response"),
                "payload": json_format.MessageToDict(message),
            }
            for message, _ in cases()
        ]
        self.assertEqual(len({call["method"] for call in calls}), 7)
        CALLS_FILE.write_text(json.dumps(calls))


class CheckAnswers(unittest.TestCase):
    def test_each_call_has_its_answer(self):
        answers = [call["answer"] for call in json.loads(CALLS_FILE.read_text())]
        self.assertEqual(answers, [expected for _, expected in cases()])

    def test_an_amended_call_is_a_sound_message(self):
        amended = 0
        for call, (message, _) in zip(json.loads(CALLS_FILE.read_text()), cases()):
            if not call.get("passed_on"):
                continue
            parsed = json_format.ParseDict(call["passed_on"], type(message)())
            policy = (
                parsed.spec.policy
                if call["method"] == "CreateSandbox"
                else parsed.policy
            )
            entries = sorted(
                policy.network_middlewares.values(), key=lambda entry: entry.order
            )
            self.assertEqual(
                (entries[-1].middleware, entries[-1].on_error), ("talon", "fail_closed")
            )
            self.assertEqual(list(entries[-1].endpoints.exclude), [])
            amended += 1
        self.assertEqual(amended, 3)
