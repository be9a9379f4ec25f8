"""Checks the n8n workflow against the OpenAPI file. It does not run n8n."""

import json
import re
import unittest

from talon_site import ROOT

WORKFLOW = json.loads((ROOT / "tools/n8n/refund.json").read_text())
OPENAPI = json.loads((ROOT / "schema/openapi.json").read_text())
NODES = {node["name"]: node for node in WORKFLOW["nodes"]}
REQUESTS = [node for node in NODES.values() if node["type"].endswith(".httpRequest")]
BASE_URL = "={{ $('Settings').first().json.talon_url }}"


class Workflow(unittest.TestCase):
    def test_each_request_is_to_a_published_route(self):
        routes = {
            (method.upper(), re.sub(r"\{\w+\}", "*", path))
            for path, methods in OPENAPI["paths"].items()
            for method in methods
        }
        self.assertEqual(len(REQUESTS), 4)
        for node in REQUESTS:
            path = node["parameters"]["url"].removeprefix(BASE_URL).split("?")[0]
            # An expression that is not encoded stays in the path, and matches no route.
            path = re.sub(r"\{\{ encodeURIComponent\([^{}]*\) \}\}", "*", path)
            self.assertIn((node["parameters"]["method"], path), routes)

    def test_each_request_takes_its_key_from_a_credential_and_follows_no_redirect(self):
        for node in REQUESTS:
            parameters = node["parameters"]
            headers = parameters["headerParameters"]["parameters"]
            names = [header["name"] for header in headers]
            self.assertEqual(names, ["X-Talon-Session-ID", "X-Talon-Client"])
            self.assertEqual(
                node["credentials"]["httpBearerAuth"].keys(), {"id", "name"}
            )
            self.assertFalse(
                parameters["options"]["redirect"]["redirect"]["followRedirects"]
            )

    def test_each_status_of_an_operation_has_a_branch(self):
        rules = NODES["Status"]["parameters"]["rules"]["values"]
        for status in statuses_of_an_operation():
            self.assertIn(f"'{status}'", json.dumps(rules))
        # The last branch is for an answer that no rule matches.
        branches = WORKFLOW["connections"]["Status"]["main"]
        self.assertEqual(len(branches), len(rules) + 1)
        for (target,) in branches:
            self.assertIn(target["node"], NODES)

    def test_every_node_comes_with_n8n(self):
        packages = {node["type"].split(".")[0] for node in NODES.values()}
        self.assertEqual(packages, {"n8n-nodes-base"})


def statuses_of_an_operation():
    statuses = []
    for choice in OPENAPI["components"]["schemas"]["OperationStatus"]["oneOf"]:
        statuses += choice.get("enum") or [choice["const"]]
    # Only a tool call that is held in a model's reply is released, and no workflow establishes one.
    statuses.remove("released")
    return statuses
