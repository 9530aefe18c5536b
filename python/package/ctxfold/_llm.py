"""Summarisers, and running a job that may ask one for a summary."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import final

from ctxfold._native import Client, Job, Outcome, SummaryError
from ctxfold._values import Format, check_count

log = logging.getLogger("ctxfold")


class _Loop(asyncio.SelectorEventLoop):
    def __del__(self) -> None:
        self.close()


class _PerThread(threading.local):
    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        """It lasts, since an async client's connections belong to the loop that opened them."""
        return _Loop()


_thread = _PerThread()


@final
class HttpModel:
    """ctxfold's own client, to write summaries. It retries, and rejects one that was cut off.

    `window` is the model's; without it, the server is asked. `timeout` is in seconds, for a call
    with its retries.
    """

    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        format: Format = "chat",
        api_key: str | None = None,
        window: int | None = None,
        timeout: float = 600,
    ) -> None:
        if window is not None:
            check_count("window", window)
        self._client = Client(format, base_url, model, api_key or "", window, timeout)


Llm = HttpModel | Callable[[str], str | Awaitable[str | None] | None] | None


def summariser(llm: Llm) -> Client | str | None:
    """What the engine knows of `llm`."""
    if isinstance(llm, HttpModel):
        return llm._client
    if llm is not None and not callable(llm):
        raise TypeError(f"llm must be an HttpModel or a callable, not {type(llm).__name__}")
    return None if llm is None else str(getattr(llm, "__name__", type(llm).__name__))


def run(job: Job, llm: Llm) -> Outcome:
    with _running(job) as failures:
        while isinstance(stop := job.advance(), str):
            assert callable(llm)
            with _answering(job, failures):
                reply = llm(stop)
                job.answer(_text(_wait_for(reply) if inspect.isawaitable(reply) else reply))
    return _logged(stop)


async def run_async(job: Job, llm: Llm) -> Outcome:
    with _running(job) as failures:
        while isinstance(stop := await asyncio.to_thread(job.advance), str):
            assert callable(llm)
            with _answering(job, failures):
                blocks = not inspect.iscoroutinefunction(llm)
                reply = await asyncio.to_thread(llm, stop) if blocks else llm(stop)
                job.answer(_text(await reply if inspect.isawaitable(reply) else reply))
    return _logged(stop)


@contextmanager
def _running(job: Job) -> Iterator[list[Exception]]:
    failures: list[Exception] = []
    try:
        yield failures
    except SummaryError as error:
        raise error from (failures[-1] if failures else None)
    finally:
        job.close()


@contextmanager
def _answering(job: Job, failures: list[Exception]) -> Iterator[None]:
    """Ctrl-C and cancellation are no `Exception`, so they end the job instead."""
    failures.clear()
    try:
        yield
    except Exception as error:
        failures.append(error)
        job.fail(f"{type(error).__name__}: {error}")


def _wait_for(reply: Awaitable[object]) -> object:
    async def wait() -> object:
        return await reply

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        if inspect.iscoroutine(reply):
            reply.close()
        raise RuntimeError("an async llm needs `view_async` or `compact` inside an event loop")
    task = _thread.loop.create_task(wait())
    try:
        return _thread.loop.run_until_complete(task)
    finally:
        if task.cancel():
            _thread.loop.run_until_complete(asyncio.wait([task]))


def _text(reply: object) -> str:
    if not isinstance(reply, str | None):
        raise TypeError(f"llm must return the summary as a str, not {type(reply).__name__}")
    return reply or ""


def _logged(outcome: Outcome) -> Outcome:
    if outcome.summary_failure:
        log.warning("ctxfold compacted without a new summary: %s", outcome.summary_failure)
    for failure in outcome.store_failures:
        log.warning("ctxfold: %s", failure)
    if outcome.compacted:
        log.info("%s", outcome.receipt)
    return outcome
