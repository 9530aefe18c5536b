"""Replicas on one store, and an agent that does `test-provider`'s task through any of them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

import servers

WINDOW = 8000
TOOLS = [{"name": "bash", "input_schema": {"properties": {"command": {"type": "string"}}}}]
Message = dict[str, Any]


@dataclass
class Gateway:
    """All that it starts ends with `stack`."""

    ctxfold: Path
    provider: servers.Provider
    store: str
    folder: Path
    stack: ExitStack
    logs: list[Path] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def replica(
        self, *flags: str, upstream: str = "", store: str = "", window: int | None = WINDOW
    ) -> servers.Proxy:
        with self.lock:
            self.logs.append(log := self.folder / f"replica-{len(self.logs)}.log")
        flags += ("--store", store or self.store)
        flags += ("--window", str(window)) if window else ()
        proxy = servers.proxy(self.ctxfold, upstream or self.provider.url, log, *flags)
        return self.stack.enter_context(proxy)

    def replicas(self, count: int, *flags: str, store: str = "") -> list[servers.Proxy]:
        """They start together."""
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(lambda _: self.replica(*flags, store=store), range(count)))

    def log(self) -> str:
        return "".join(log.read_text() for log in self.logs)


def has_store(proxy: servers.Proxy) -> bool:
    return bool(json.loads(proxy.get("/healthz"))["store"] == "ok")


@dataclass(frozen=True)
class Talk:
    """A conversation at one moment. A step gives a new one, so going on from an old one forks."""

    key: str
    messages: tuple[Message, ...]
    handle: str | None = None
    prompt_tokens: int = 0
    was_rewritten: bool = False
    """Whether the provider's cache had less than all of the prompt before the last."""

    @classmethod
    def start(cls, task: str, key: str = "sk-tester") -> Self:
        return cls(key, ({"role": "user", "content": task},))

    def body(self, stream: bool = False) -> bytes:
        fixed = {"model": "test-model", "max_tokens": 1000, "thinking": {"type": "adaptive"}}
        rest = {"tools": TOOLS, "messages": self.messages, "stream": stream}
        return json.dumps(fixed | rest).encode()

    def send(self, proxy: servers.Server, stream: bool = False) -> HTTPConnection:
        connection = HTTPConnection(proxy.url.removeprefix("http://"), timeout=60)
        connection.request("POST", "/v1/messages", self.body(stream), {"x-api-key": self.key})
        return connection

    def step(self, proxy: servers.Server, rows: int = 80) -> Self:
        """Gets the model's next call and answers it, with about 15 tokens a row."""
        with closing(self.send(proxy)) as connection:
            response = connection.getresponse()
            reply = json.loads(response.read())
        assert response.status == 200, reply
        number, usage = len(self.messages) // 2 + 1, reply["usage"]
        call = reply["content"][-1]
        assert f"gauge_{number} " in call["input"]["command"], "the model lost its place"
        lines = [f"gauge_{number} sample {n}: the level is within its limits" for n in range(rows)]
        output = "\n".join([*lines, f"\0finished step {number}"])
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
        asked: Message = {"role": "assistant", "content": reply["content"]}
        return replace(
            self,
            messages=(*self.messages, asked, {"role": "user", "content": [result]}),
            handle=response.getheader("x-ctxfold-handle"),
            prompt_tokens=sum(count for name, count in usage.items() if "input" in name),
            was_rewritten=usage["cache_read_input_tokens"] < self.prompt_tokens * 0.9,
        )

    def steps(self, proxies: list[servers.Proxy], count: int) -> Self:
        """They are dealt round-robin."""
        talk = self
        for _ in range(count):
            talk = talk.step(proxies[len(talk.messages) // 2 % len(proxies)])
        return talk

    def recalled(self, proxy: servers.Server, number: int) -> Message:
        asked = json.dumps({"handle": self.handle, "message": number})
        with closing(HTTPConnection(proxy.url.removeprefix("http://"), timeout=60)) as connection:
            connection.request("POST", "/ctxfold/message", asked, {"x-api-key": self.key})
            reply = json.loads(connection.getresponse().read())
        assert "json" in reply, reply
        return dict(json.loads(reply["json"]))
