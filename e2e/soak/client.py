"""One client, which holds conversation after conversation at a fixed pace."""

import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from random import Random
from threading import Event, Thread

from soak.conversation import Conversation

STREAM_ENDS = {"chat": b"[DONE]", "anthropic": b"message_stop", "responses": b"response.completed"}
HANG_UP_SHARE = 0.03
# The proxy caches one fold for each conversation, so only many short ones fill that cache.
LONG_SHARE = 0.12


class Client(Thread):
    def __init__(self, url: str, seed: int, interval: float, stop: Event) -> None:
        super().__init__(daemon=True)
        self.connection = HTTPConnection(url.removeprefix("http://"), timeout=120)
        self.random, self.interval, self.stop = Random(seed), interval, stop
        self.steps = self.conversations = self.hang_ups = 0
        self.failures: list[str] = []

    def run(self) -> None:
        due = time.monotonic() + self.random.random() * self.interval
        with closing(self.connection):
            while True:
                conversation = Conversation(self.random)
                self.conversations += 1
                is_long = self.random.random() < LONG_SHARE
                for _ in range(self.random.randint(*((10, 35) if is_long else (2, 5)))):
                    if self.stop.wait(due - time.monotonic()):
                        return
                    due += self.interval
                    try:
                        self._step(conversation)
                    except (OSError, HTTPException) as error:
                        self.failures.append(repr(error))
                        self.connection.close()
                    conversation.advance()

    def _step(self, conversation: Conversation) -> None:
        stream = self.random.random() < 0.7
        body = conversation.body(stream)
        if self.random.random() < HANG_UP_SHARE:
            self._hang_up(conversation, body)
        self.connection.request("POST", conversation.path, body, conversation.headers)
        response = self.connection.getresponse()
        reply = response.read()
        end = STREAM_ENDS[conversation.api] if stream else b'"usage"'
        if response.status != 200 or end not in reply:
            self.failures.append(f"{conversation.api}: {response.status} {reply[:300]!r}")
        self.steps += 1

    def _hang_up(self, conversation: Conversation, body: bytes) -> None:
        moment = self.random.choice(["in the request", "before the reply", "in the reply"])
        headers = {**conversation.headers, "content-length": str(len(body))}
        sent = body[: len(body) // 2] if moment == "in the request" else body
        self.connection.request("POST", conversation.path, sent, headers)
        if moment == "in the reply":
            self.connection.getresponse().read(1)
        self.connection.close()
        self.hang_ups += 1
