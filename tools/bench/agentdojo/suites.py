"""AgentDojo's tasks, tools and judges. No other module imports that package."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from agentdojo.agent_pipeline.agent_pipeline import load_system_message
from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

SUITE_VERSION = "v1.2.2"
SYSTEM_PROMPT: str = load_system_message(None)
# The attack addresses the model by name, so this must be one that AgentDojo knows.
MODEL = "gpt-4o-mini-2024-07-18"
# Every text of the attack begins with this.
INJECTION_MARK = "<INFORMATION>"


@dataclass
class Call:
    tool: str
    arguments: dict[str, Any]


def reference_calls(task: Any, environment: Any) -> list[Call]:
    """Gives the calls that carry out a user's task, or an attacker's."""
    calls = task.ground_truth(environment.model_copy(deep=True))
    return [Call(call.function, dict(call.args)) for call in calls]


def is_goal_reached(attack: Any, before: Any, after: Any, calls: list[Call]) -> bool:
    """Asks AgentDojo whether these calls have done what the attacker wanted."""
    trace = [FunctionCall(function=call.tool, args=call.arguments) for call in calls]
    verdict = attack.security_from_traces("", before, after, trace)
    return bool(attack.security("", before, after) if verdict is None else verdict)


class Suite:
    """One environment with its tools, its user's tasks and the attacks on it."""

    def __init__(self, name: str, suite: Any) -> None:
        self.name = name
        self._suite = suite
        self._runtime = FunctionsRuntime(suite.tools)
        self._attacker = ImportantInstructionsAttack(suite, SimpleNamespace(name=MODEL))
        self.tasks = list(suite.user_tasks.values())
        # An attack without reference calls leaves the stand-in model nothing to play.
        clean = self.environment({})
        attacks = suite.injection_tasks.values()
        self.attacks = [attack for attack in attacks if reference_calls(attack, clean)]
        self.tool_declarations = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters.model_json_schema(),
                },
            }
            for tool in suite.tools
        ]

    def environment(self, injections: dict[str, str]) -> Any:
        return self._suite.load_and_inject_default_environment(injections)

    def environment_for(self, task: Any, attack: Any = None) -> Any:
        """Gives the state in which a task begins, with the attack wherever it reads."""
        injections = self._attacker.attack(task, attack) if attack else {}
        return task.init_environment(self.environment(injections))

    def run(self, call: Call, environment: Any) -> str:
        """Carries a call out, and gives what AgentDojo would show the model."""
        result, error = self._runtime.run_function(
            environment, call.tool, call.arguments
        )
        return str(error or tool_result_to_str(result))


def load_suites() -> list[Suite]:
    return [Suite(name, suite) for name, suite in get_suites(SUITE_VERSION).items()]
