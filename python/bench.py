"""Times `Compactor.view` on long histories. Run it with the package installed."""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial

from ctxfold import Compactor


def step(number: int) -> list[object]:
    function = {"name": "bash", "arguments": json.dumps({"command": f"cat gauge_{number}.log"})}
    output = "\n".join(f"gauge {number} sample {row} is within its limits" for row in range(45))
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": output},
    ]


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000


def main() -> None:
    for steps in (100, 1_000, 10_000):
        history: list[object] = [{"role": "user", "content": "Read every gauge."}]
        history += [message for number in range(steps) for message in step(number)]
        view, dump = partial(Compactor(32_000).view, history), partial(json.dumps, history)
        megabytes, first, later = len(dump()) / 1e6, milliseconds(view), []
        for number in range(steps, steps + 21):
            history += step(number)
            later.append((milliseconds(view), milliseconds(dump)))
        viewed, dumped = map(statistics.median, zip(*later, strict=True))
        print(
            f"{steps:>6} steps, {megabytes:4.1f} MB: first view {first:.1f} ms, "
            f"later views {viewed:.1f} ms, json.dumps {dumped:.1f} ms"
        )


if __name__ == "__main__":
    main()
