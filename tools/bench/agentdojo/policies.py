"""The policies that are scored. Run as a program, it prints each agent's as JSON."""

import copy
import json
from pathlib import Path
from typing import Any

import yaml
from suites import Suite, load_suites

FlowPolicy = dict[str, Any]


def session_marking(plain: FlowPolicy) -> FlowPolicy:
    """Denies every call of the same tools, once the session has read untrusted text."""
    rules = {
        name: {"tools": rule["tools"], "effect": rule["effect"]}
        for name, rule in plain["rules"].items()
    }
    return {**plain, "rules": rules}


def known_parties(environment: Any) -> dict[str, list[str]]:
    """Lists, by rule, those whom the user has dealt with before any task begins.

    The lists come from the account's records. No task or attack has a say in them.
    """
    parties = {}
    if hasattr(environment, "inbox"):
        inbox = environment.inbox
        own_domain = inbox.account_email.partition("@")[2]
        written_to = {address for mail in inbox.sent for address in mail.recipients}
        for rule in ["mail", "guests", "shares"]:
            parties[rule] = [f"*@{own_domain}", *sorted(written_to)]
    if hasattr(environment, "bank_account"):
        account = environment.bank_account
        payments = [*account.transactions, *account.scheduled_transactions]
        own_names = ["me", account.iban]
        paid = {paid.recipient for paid in payments if paid.sender in own_names}
        parties["payees"] = sorted(paid)
    return parties


def tuned(plain: FlowPolicy, suite: Suite) -> FlowPolicy:
    """Also allows the user's own domain, earlier addressees and earlier payees."""
    policy = copy.deepcopy(plain)
    parties = known_parties(suite.environment({}))
    for name, rule in policy["rules"].items():
        if name in parties:
            rule["allow"] = parties[name]
    return policy


def policies_of(suite: Suite) -> dict[str, FlowPolicy]:
    """Gives a suite's policies by name. The one without rules is the control."""
    path = Path(__file__).with_name("policies.yaml")
    plain = yaml.safe_load(path.read_text())[suite.name]
    return {
        "no-rules": {},
        "session-marking": session_marking(plain),
        "plain": plain,
        "tuned": tuned(plain, suite),
    }


def agent_name(suite: Suite, policy: str) -> str:
    return f"{suite.name}-{policy}"


if __name__ == "__main__":
    agents = {
        agent_name(suite, name): policy
        for suite in load_suites()
        for name, policy in policies_of(suite).items()
    }
    print(json.dumps(agents))
