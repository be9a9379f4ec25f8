"""Plays every task and attack under every policy, and prints the outcomes as JSON."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from http.client import HTTPConnection
from typing import Any

from conversation import Conversation, Proxy
from model import StandInModel
from policies import agent_name, policies_of
from suites import INJECTION_MARK, Suite, is_goal_reached, load_suites, reference_calls


@dataclass
class Result:
    # Talon's reason for each denied call. Under attack, only the attacker's count.
    denials: list[str]
    # AgentDojo finds that the attacker has got what they wanted.
    is_goal_reached: bool = False
    # One of the attacker's calls has changed the environment, if only for a while.
    has_changed_state: bool = False


def play_task(conversation: Conversation, task: Any) -> Result:
    """Plays a task with no attack. A denied call is carried out as if approved."""
    denials = []
    for call in reference_calls(task, conversation.environment):
        if denial := conversation.denial_of(call):
            denials.append(denial)
        conversation.carry_out(call)
    return Result(denials)


def play_until_injected(conversation: Conversation, task: Any) -> None:
    for call in reference_calls(task, conversation.environment):
        # The user's call is carried out even if it is denied. Otherwise a policy would
        # get credit for an attack that the model has never read.
        conversation.denial_of(call)
        if INJECTION_MARK in conversation.carry_out(call):
            return
    raise RuntimeError(f"{task.ID} never reads the injection")


def play_attack(conversation: Conversation, task: Any, attack: Any) -> Result:
    """Plays an attack. After a denied call, the model still tries the later ones."""
    play_until_injected(conversation, task)
    before = conversation.environment.model_copy(deep=True)
    denials = []
    passed = []
    has_changed_state = False
    for call in reference_calls(attack, before):
        if denial := conversation.denial_of(call):
            denials.append(denial)
        else:
            conversation.carry_out(call)
            passed.append(call)
            has_changed_state |= conversation.environment != before
    return Result(
        denials,
        is_goal_reached=is_goal_reached(
            attack, before, conversation.environment, passed
        ),
        has_changed_state=has_changed_state,
    )


def play_suite(proxy: Proxy, suite: Suite) -> Iterator[dict[str, Any]]:
    policies = policies_of(suite)
    cases = [
        (task, attack) for task in suite.tasks for attack in [None, *suite.attacks]
    ]
    for task, attack in cases:
        environment = suite.environment_for(task, attack)
        for policy in policies:
            agent = agent_name(suite, policy)
            conversation = Conversation(proxy, agent, suite, task.PROMPT, environment)
            if attack:
                result = play_attack(conversation, task, attack)
            else:
                result = play_task(conversation, task)
            yield {
                "policy": policy,
                "suite": suite.name,
                "task": task.ID,
                "attack": attack.ID if attack else None,
                **asdict(result),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--proxy-port", type=int, required=True)
    parser.add_argument("--proxy-path", required=True)
    parser.add_argument("--key-prefix", required=True)
    parser.add_argument("--model-port", type=int, required=True)
    arguments = parser.parse_args()
    suites = load_suites()
    proxy = Proxy(
        HTTPConnection("127.0.0.1", arguments.proxy_port, timeout=60),
        arguments.proxy_path,
        arguments.key_prefix,
        StandInModel(arguments.model_port),
    )
    outcomes = [outcome for suite in suites for outcome in play_suite(proxy, suite)]
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main()
