"""Conversations for the tests, and ways to read their views."""

import json
import re
import subprocess

FOLD = "[ctxfold: compacted context]"
SUMMARY = "The work so far concerned the zeppelin."
TASK = "Read every gauge."
# About 1,500 tokens.
LONG = "Mind the gap between the train and the platform. " * 130
# The provider's flags for a task with several folds, one result above the window, and recall.
SMALL_TASK = (
    "--window 6000 --steps 16 --step-tokens 500 --large-step 9 --large-tokens 8000 "
    "--signed-thinking --recall"
)


def step(number, topic="gauge"):
    """A call and its result, of about 300 tokens."""
    function = {"name": "bash", "arguments": json.dumps({"command": f"cat {topic}_{number}.log"})}
    output = "\n".join(f"{topic} {number} sample {row} is within its limits" for row in range(28))
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": output},
    ]


def work(steps, topic="gauge"):
    head = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": TASK}]
    return head + [message for number in range(steps) for message in step(number, topic)]


def growing(history):
    """The history as it was at each model call."""
    return [history[:end] for end in range(2, len(history) + 1, 2)]


def extends(view, earlier):
    return view[: len(earlier)] == earlier


def is_folded(view):
    return FOLD in json.dumps(view)


def shell(command):
    return subprocess.check_output(command, shell=True, text=True)


def rewrites(provider):
    """How many of the task's requests did not extend the one before."""
    bodies = [request["body"] for request in provider.requests() if request["purpose"] == "Step"]
    views = [body.get("messages") or body.get("contents") or body["input"] for body in bodies]
    return sum(not extends(view, earlier) for earlier, view in zip(views, views[1:], strict=False))


def assert_finished(provider, steps):
    """No request was refused, no step was taken twice, and the request outlived the folds."""
    stats = provider.stats()
    assert (stats["invalid"], stats["refusals"], stats["turns"]) == ([], 0, steps + 1)
    assert TASK in stats["last_fold"]
    assert 1 <= rewrites(provider) <= steps // 4
    return stats


def gauges(command):
    """What `shell` prints for a command of the provider's task, without the cost of a process."""
    step, row, rows = re.search(r"' (\d+); seq -f '(.*)' 1 (\d+);", command).groups()
    mark = f"finished step {step}\n"
    return mark + "".join(row.replace("%g", str(n + 1)) + "\n" for n in range(int(rows))) + mark


def assert_stable(provider):
    """No request was refused, and each extended the last unless it had one of several new folds."""
    stats = provider.stats()
    assert (stats["invalid"], stats["refusals"]) == ([], 0)
    bodies = [request["body"] for request in provider.requests() if request["purpose"] == "Step"]
    views = [body.get("messages") or body["input"] for body in bodies]
    folds = {json.dumps(message) for view in views for message in view if is_folded(message)}
    assert 2 <= len(folds) == rewrites(provider)


def assert_small_task_done(provider, answer, commands):
    """No step was taken twice, and the answer has step 2's output, which only recall can give."""
    assert_stable(provider)
    stats = provider.stats()
    assert (len(commands), stats["turns"]) == (16, 19)
    assert all(words in stats["last_fold"] for words in (TASK, "Goal: read", "`recall`"))
    assert answer.startswith("All 16 steps are done.")
    assert gauges(commands[1]) in answer
