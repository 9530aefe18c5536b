"""The provider's token counts, which the SDK gives to hooks but not to a filter."""

from typing import Any

from agents import Agent, ModelResponse, RunContextWrapper, RunHooks
from agents.models.fake_id import FAKE_RESPONSES_ID

from ctxfold._adapter import warning_on_failure
from ctxfold.openai_agents._recent import Recent


class UsageHooks(RunHooks[Any]):
    """Keeps each prompt's size under the ids of its reply, by which the next input finds it."""

    def __init__(self) -> None:
        self._sizes = Recent()

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        with warning_on_failure("could not read a reply's usage"):
            reply: list[Any] = response.to_input_items()
            # A hosted tool makes the provider read the prompt again, and the count is the sum.
            if reply and any(ids := _ids(reply[-1])) and not any(map(_is_hosted_call, reply)):
                # After a retry, the total includes the attempts that failed.
                attempts = response.usage.request_usage_entries
                self._sizes.set(ids, (attempts[-1] if attempts else response.usage).input_tokens)

    def of_newest_reply(self, items: list[Any]) -> int | None:
        newest = next(filter(_is_from_model, reversed(items)), None)
        return None if newest is None else self._sizes.get(_ids(newest)) or None


def _ids(item: dict[str, Any]) -> tuple[object, ...]:
    """Items from Chat Completions all have the same id, but name their response."""
    own = None if item.get("id") == FAKE_RESPONSES_ID else item.get("id")
    return own, item.get("call_id"), (item.get("provider_data") or {}).get("response_id")


def _is_from_model(item: dict[str, Any]) -> bool:
    return item.get("role") == "assistant" or item.get("type", "").endswith(("_call", "reasoning"))


def _is_hosted_call(item: dict[str, Any]) -> bool:
    return item.get("type", "").endswith("_call") and not item.get("call_id")
