"""Summaries from a model of the SDK's. Each kind shows in its own way that one was cut off."""

from agents import (
    ItemHelpers,
    Model,
    ModelResponse,
    ModelSettings,
    ModelTracing,
    MultiProvider,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
)

from ctxfold._adapter import reject_if_cut_off

# Above the longest summary that the engine asks for, and within what nearly every model can write.
_OUTPUT_CAP = 8192


class Summariser:
    def __init__(self, model: Model | str) -> None:
        name = model if isinstance(model, str) else getattr(model, "model", type(model).__name__)
        self.__name__ = str(name)
        self._model, self._provider = model, MultiProvider()

    async def __call__(self, prompt: str) -> str | None:
        model = self._model
        if isinstance(model, str):
            # As late as an agent's own, since the key or the default client may be set after us.
            model = self._provider.get_model(model)
        if isinstance(model, OpenAIChatCompletionsModel):
            return await _from_chat(model, prompt)
        if isinstance(model, OpenAIResponsesModel):
            # It raises if the response is incomplete.
            return _text(await _response(model, prompt, ModelSettings()))
        # Other models give no reason for stopping, so only reaching a known cap shows a cut.
        response = await _response(model, prompt, ModelSettings(max_tokens=_OUTPUT_CAP))
        reject_if_cut_off("length" if response.usage.output_tokens >= _OUTPUT_CAP else None)
        return _text(response)


async def _from_chat(model: OpenAIChatCompletionsModel, prompt: str) -> str | None:
    """`get_response` drops the `finish_reason`, so the model's client is asked directly."""
    reply = await model._get_client().chat.completions.create(
        model=model.model, messages=[{"role": "user", "content": prompt}]
    )
    reject_if_cut_off(reply.choices[0].finish_reason)
    text: str | None = reply.choices[0].message.content
    return text


async def _response(model: Model, prompt: str, settings: ModelSettings) -> ModelResponse:
    return await model.get_response(
        system_instructions=None,
        input=prompt,
        model_settings=settings,
        tools=[],
        output_schema=None,
        handoffs=[],
        tracing=ModelTracing.DISABLED,
        previous_response_id=None,
        conversation_id=None,
        prompt=None,
    )


def _text(response: ModelResponse) -> str:
    for item in response.output:
        reject_if_cut_off(getattr(item, "status", None))
    return "".join(ItemHelpers.extract_text(item) or "" for item in response.output)
