"""One history, with one set of settings and one summary, gets the same folds and views from every
front end. `ctxfold chat` is the Rust library's `Agent`, and `ctxfold report` shows a replay."""

import json
import re
import subprocess
import threading
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

import pytest
import servers
from postgres import until

from ctxfold import Compactor, LoopControl

WINDOW, RESERVE, TURNS = 12_000, 2000, 36
# What a replay assumes for a summary of 40 tokens.
SUMMARY = ("A model's summary would stand here. " * 4).strip()
# A handle takes about ten tokens, and only stored folds have one. With replies of this size, no
# step is that close to a threshold.
FILLER = " and so on," * 205
APIS = {
    "chat": ("/v1/chat/completions", "messages"),
    "anthropic": ("/v1/messages", "messages"),
    "responses": ("/v1/responses", "input"),
}


def reply(api, text, call):
    """A whole reply with no usage. `call` is the id and the arguments of a call to `recall`."""
    name, arguments = "recall", json.dumps(call and call[1])
    if api == "anthropic":
        calls = (
            [{"type": "tool_use", "id": call[0], "name": name, "input": call[1]}] if call else []
        )
        return {"content": [{"type": "text", "text": text}, *calls], "stop_reason": "end_turn"}
    if api == "responses":
        said = [{"type": "output_text", "text": text}]
        items = [{"type": "message", "role": "assistant", "content": said}]
        item = {"type": "function_call", "name": name, "arguments": arguments}
        return {
            "status": "completed",
            "output": items + ([item | {"call_id": call[0]}] if call else []),
        }
    calls = [{"id": call[0], "function": {"name": name, "arguments": arguments}}] if call else []
    message = {"content": text, "tool_calls": calls}
    return {"choices": [{"message": message, "finish_reason": "stop"}]}


@dataclass
class Provider:
    url: str
    requests: list


@pytest.fixture
def provider(api):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if self.path != APIS[api][0]:
                return self.send_error(404)
            if re.search(r"at most \d+ words", json.dumps(body[APIS[api][1]][-1])):
                answer = reply(api, SUMMARY, None)
            else:
                requests.append(body)
                n = len(requests)
                call = (f"call_{n}", {"query": f"heron {n}"}) if n % 5 == 0 else None
                answer = reply(api, f"Looking at bed {n}." + FILLER, call)
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Provider(f"http://127.0.0.1:{server.server_port}", requests)
        server.shutdown()


def plain(value):
    """Messages without what may differ: handles, cache markers, and text as a string or a block."""
    if isinstance(value, str):
        return re.sub(r" \(handle \w{16}\)", "", value)
    if isinstance(value, list):
        is_one_text = len(value) == 1 and value[0].get("type") == "text"
        return plain(value[0]["text"]) if is_one_text else [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if key != "cache_control"}
    return value


def assert_same(views, expected):
    for step, (view, other) in enumerate(zip(views, expected, strict=True)):
        assert plain(view)[0]["content"] == other[0]["content"], step
        assert plain(view) == other, step


def rewrites(views):
    return [step for step, (old, new) in enumerate(pairwise(views), 1) if new[: len(old)] != old]


@pytest.mark.parametrize("api", APIS)
def test_all_front_ends_give_the_same_folds_and_views(api, provider, ctxfold_bin, tmp_path):
    (config := tmp_path / "config.toml").write_text(
        f"loop_control.reserved_context_size = {RESERVE}"
    )
    settings = ["--window", str(WINDOW), "--config", str(config)]
    store, (path, key) = ["--store", str(tmp_path / "store.db")], APIS[api]
    model = ["--base-url", provider.url, "--model", "m", "--api", api]

    def run(*arguments, given=""):
        done = subprocess.run(
            [ctxfold_bin, *arguments], input=given, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    turns = "".join(f"How is bed {n}?\n" for n in range(TURNS))
    run("chat", "--conversation", "beds", *model, *settings, *store, given=turns)
    body, by_agent = provider.requests[0], [plain(sent[key]) for sent in provider.requests]
    provider.requests.clear()
    count = json.loads(run("store", "list", "--json", *store))[0]["messages"]
    read = (run("recall", "beds", "--message", str(n + 1), "--json", *store) for n in range(count))
    history = [json.loads(message) for message in read]
    is_reply = [m.get("role") == "assistant" or m.get("type") == "function_call" for m in history]
    steps = [history[:n] for n in range(1, count) if is_reply[n] and not is_reply[n - 1]]
    folds = rewrites(by_agent)
    assert len(folds) >= 2
    assert all(SUMMARY in by_agent[step][0]["content"] for step in folds)

    with servers.proxy(ctxfold_bin, provider.url, tmp_path / "log", *settings, *store) as proxy:
        for messages in steps:
            connection = HTTPConnection("127.0.0.1", proxy.port)
            connection.request("POST", path, json.dumps(body | {key: messages}))
            connection.getresponse().read()
            connection.close()
            until(lambda: "ctxfold_in_flight_bytes 0\n" in proxy.get("/metrics"))
    assert_same([sent[key] for sent in provider.requests], by_agent)

    control = LoopControl(reserved_context_size=RESERVE)
    compactor = Compactor(WINDOW, llm=lambda _: SUMMARY, control=control, format=api)
    assert_same([compactor.view(step, tools=body["tools"]) for step in steps], by_agent)

    whole = json.dumps(body | {key: history})
    page = run("report", "-", "-o", "-", "--summary-tokens", "40", *settings, given=whole)
    report = json.loads(re.search(r'type="application/json"[^>]*>(.*?)</script>', page, re.S)[1])[
        "report"
    ]
    assert [fold["point"] for fold in report["folds"]] == folds
    for fold in report["folds"]:
        [text, *kept], [agents_text, *agents_kept] = fold["view"], by_agent[fold["point"]]
        assert re.sub(r"\[A model's summary.*", SUMMARY, text["text"]) == agents_text["content"]
        for shown, sent in zip(kept, agents_kept, strict=True):
            if shown["as"] == "with_excerpts":
                content = sent["content"]
                start = content if isinstance(content, str) else content[0]["text"]
                assert start.strip() in shown["text"]
            else:
                assert plain([history[shown["number"] - 1]]) == [sent]

    # `compact` sees no earlier step, so its summary ends where its fold does.
    first = steps[folds[0]]
    compacted = run(
        "compact", "-", "--if-needed", *model, *settings, given=json.dumps(body | {key: first})
    )
    expected = by_agent[folds[0]]
    end = f"up to #{report['folds'][0]['folded']}."
    expected[0]["content"] = re.sub(r"up to #\d+\.", end, expected[0]["content"], count=1)
    assert_same([json.loads(compacted)[key]], [expected])
