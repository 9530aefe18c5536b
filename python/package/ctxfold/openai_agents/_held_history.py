"""Runs with a `previous_response_id` or a `conversation_id`, whose history the provider holds.

The SDK does not tell a filter of these. It passes only the items that were not yet sent.
"""

from typing import Any

from ctxfold.openai_agents._recent import Recent


def continues_held_history(items: list[Any]) -> bool:
    """Whether the newest result answers a call that only the provider has."""
    results = [item["call_id"] for item in items if _is_result(item)]
    return bool(results) and results[-1] not in _call_ids(items)


class Withheld:
    """The items that views have left out.

    A run's first input looks like any history, so it may be folded. The SDK then offers the folded
    items again at each later call, ahead of the new results, where they would undo the fold.
    """

    def __init__(self) -> None:
        self._counts = Recent()

    def note(self, items: list[Any], view: list[Any]) -> None:
        sent = set(map(id, view))
        if left_out := [item for item in items if id(item) not in sent]:
            self._counts.set(_key(left_out), len(left_out))

    def removed_from(self, items: list[Any]) -> list[Any]:
        calls = _call_ids(items)
        # The new items start with a result whose call only the provider has.
        for start, item in enumerate(items):
            is_stray = _is_result(item) and item["call_id"] not in calls
            if start and is_stray and self._counts.get(_key(items[:start])) == start:
                return items[start:]
        return items


def _key(items: list[Any]) -> int:
    return hash(repr((len(items), items[0], items[-1])))


def _is_result(item: dict[str, Any]) -> bool:
    return bool(item.get("call_id")) and item.get("type", "").endswith("_output")


def _call_ids(items: list[Any]) -> set[object]:
    return {item.get("call_id") for item in items if not _is_result(item)}
