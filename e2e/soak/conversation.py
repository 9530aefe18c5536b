"""An agent's growing history, in any of the three APIs. No two messages are alike."""

import json
from random import Random
from typing import Any

PATHS = {"chat": "/v1/chat/completions", "anthropic": "/v1/messages", "responses": "/v1/responses"}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = {
    "chat": {"type": "function", "function": {"name": "bash", "parameters": SCHEMA}},
    "anthropic": {"name": "bash", "input_schema": SCHEMA},
    "responses": {"type": "function", "name": "bash", "parameters": SCHEMA},
}
CALLERS = 50
# Every fold carries it, so the proxy's cache of folds is full well before a run ends.
BRIEFING = " The station measures the river and reports each level to the town." * 50

Message = dict[str, Any]
Call = tuple[str, dict[str, str], str]
"""Its id, its arguments and its output."""


class Conversation:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.api = random.choice(list(PATHS))
        self.path = PATHS[self.api]
        self.headers = {
            "authorization": f"Bearer key-{random.randrange(CALLERS)}",
            "content-type": "application/json",
        }
        self.steps = [json.dumps(self._request(BRIEFING))]
        # It is resumed close to its first fold.
        for _ in range(6):
            self.advance()

    def body(self, stream: bool) -> bytes:
        is_responses = self.api == "responses"
        cap = "max_output_tokens" if is_responses else "max_tokens"
        fields = json.dumps({"model": "m", "stream": stream, cap: 200, "tools": [TOOLS[self.api]]})
        key = "input" if is_responses else "messages"
        return f'{fields[:-1]}, "{key}": [{", ".join(self.steps)}]}}'.encode()

    def advance(self) -> None:
        """Adds a step of parallel calls, now and then in place of the last one."""
        if len(self.steps) > 1 and self.random.random() < 0.05:
            self.steps.pop()
        messages = self._step([self._call() for _ in range(self.random.randint(2, 6))])
        if self.random.random() < 0.3:
            messages += [
                {"role": "assistant", "content": f"{self._name()} works."},
                self._request(),
            ]
        self.steps.append(json.dumps(messages)[1:-1])

    def _name(self) -> str:
        return f"gauge_{self.random.getrandbits(32):x}"

    def _request(self, more: str = "") -> Message:
        return {"role": "user", "content": f"Repair {self._name()}, and only that.{more}"}

    def _call(self) -> Call:
        name = self._name()
        command, output = self.random.choice(
            [
                (f"cat src/{name}.py", f"def read_{name}(sensor):\n    return sensor.level"),
                (f"pytest tests/{name}.py", f"FAILED tests/{name}.py: the level is too high"),
                (f"sed -i s/high/low/ src/{name}.py", "The file was changed."),
            ]
        )
        notes = "\nThe level of this sample is within the limits that were agreed." * 4
        return f"call_{name}", {"command": command}, output + notes

    def _step(self, calls: list[Call]) -> list[Message]:
        asked: list[Message] = []
        answered: list[Message] = []
        for call_id, arguments, output in calls:
            function = {"name": "bash", "arguments": json.dumps(arguments)}
            if self.api == "chat":
                asked.append({"id": call_id, "type": "function", "function": function})
                answered.append({"role": "tool", "tool_call_id": call_id, "content": output})
            elif self.api == "anthropic":
                asked.append(
                    {"type": "tool_use", "id": call_id, "name": "bash", "input": arguments}
                )
                answered.append({"type": "tool_result", "tool_use_id": call_id, "content": output})
            else:
                asked.append({"type": "function_call", "call_id": call_id, **function})
                answered.append(
                    {"type": "function_call_output", "call_id": call_id, "output": output}
                )
        if self.api == "chat":
            return [{"role": "assistant", "content": None, "tool_calls": asked}, *answered]
        if self.api == "anthropic":
            return [{"role": "assistant", "content": asked}, {"role": "user", "content": answered}]
        return asked + answered
