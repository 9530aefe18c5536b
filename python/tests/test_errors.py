"""Each mistake is an exception that names its cause."""

import pytest
from histories import SUMMARY, work

import ctxfold
from ctxfold import Compactor, HttpModel, LoopControl, SimpleCompaction

URL = "http://127.0.0.1:8080"
USER = {"role": "user", "content": "Hello."}
REFERENCE = {"type": "item_reference", "id": "msg_1"}
CIRCULAR = dict(USER)
CIRCULAR["parent"] = CIRCULAR


def view(history, **options):
    return Compactor(4000).view(history, **options)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: Compactor(0), ValueError, "the window is 0 tokens"),
        (lambda: Compactor(-1), ValueError, "window is -1"),
        (lambda: Compactor("32k"), TypeError, "window must be a whole number, not str"),
        (lambda: Compactor(99, format="cohere"), ValueError, 'unknown API "cohere"'),
        (lambda: Compactor(99, llm="gpt-5"), TypeError, "an HttpModel or a callable, not str"),
        (lambda: Compactor(99, strategy="simple"), TypeError, "strategy must be"),
        (lambda: Compactor(99, control=0.5), TypeError, "control must be a LoopControl"),
        (lambda: Compactor(99, strategy=SimpleCompaction()), ValueError, "needs a model"),
        (lambda: SimpleCompaction().compact_sync(work(9)), ValueError, "needs a model"),
        (lambda: SimpleCompaction(None), TypeError, "must be a whole number"),
        (
            lambda: ctxfold.should_auto_compact(9, 99, trigger_ratio=85, reserved_context_size=0),
            ValueError,
            "ratio is 85, but",
        ),
        (lambda: SimpleCompaction(-2), ValueError, "max_preserved_messages is -2"),
        (lambda: LoopControl(compaction_trigger_ratio=85), ValueError, "ratio is 85, but"),
        (
            lambda: Compactor(32_000, control=LoopControl(reserved_context_size=50_000)),
            ValueError,
            "is 50000, which fills the window of 32000",
        ),
        (lambda: HttpModel("nowhere at all", "m"), ValueError, "URL"),
        (lambda: HttpModel(URL, "m", timeout=-1), ValueError, "timeout must be"),
        (lambda: view("Hello."), TypeError, "history must be a list, not str"),
        (lambda: view(USER), TypeError, "history must be a list, not dict"),
        (lambda: view([USER, "Hi."]), ValueError, r"messages\[1\]: a message must be an object"),
        (lambda: view([{"role": "robot"}]), ValueError, r'messages\[0\]: unknown role "robot"'),
        (lambda: view([USER, {"content": {1}}]), TypeError, r"messages\[1\]: .* type set"),
        (lambda: view([CIRCULAR]), ValueError, "it contains itself"),
        (
            lambda: Compactor(4000, format="responses").view([USER, REFERENCE]),
            ValueError,
            "only its provider can read",
        ),
        (lambda: view([USER], tools=[dict]), TypeError, "tools: a value of type"),
        (lambda: view([USER], usage={"tokens": 9}), ValueError, "prompt_tokens, input_tokens or"),
        (lambda: view([USER], system="Mind it. " * 3000), ctxfold.NoRoomError, "window of 4000"),
        (
            lambda: SimpleCompaction(19).compact_sync(work(20), lambda _: SUMMARY, window=4000),
            ctxfold.NoRoomError,
            "keep fewer",
        ),
        (
            lambda: SimpleCompaction().compact_sync(work(20), lambda _: " "),
            ctxfold.SummaryError,
            "^the summary was blank$",
        ),
    ],
)
def test_a_mistake_is_named(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()


def test_a_summary_error_has_the_llms_own_as_its_cause():
    with pytest.raises(ctxfold.Error, match="ZeroDivisionError") as caught:
        SimpleCompaction().compact_sync(work(20), lambda _: 1 / 0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
