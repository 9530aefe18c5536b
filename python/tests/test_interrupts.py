"""The GIL, Ctrl-C, cancellation and forking."""

import asyncio
import multiprocessing
import os
import signal
import sys
import threading
import time

import pytest
from histories import SUMMARY, work

from ctxfold import Compactor, HttpModel, SimpleCompaction


def wait_for_a_request(provider):
    deadline = time.monotonic() + 60
    while not provider.stats()["requests"] and time.monotonic() < deadline:
        time.sleep(0.01)


def test_other_threads_run_during_a_compaction():
    compactor, history, ticks, done = Compactor(4000), work(500), [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(None)

    # With no forced switches, the other thread runs only when this one gives up the GIL.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        threading.Thread(target=tick).start()
        before = len(ticks)
        compactor.view(history)
        assert len(ticks) > before
    finally:
        done.set()
        sys.setswitchinterval(interval)


def test_ctrl_c_ends_the_wait_for_a_server(serve):
    provider = serve("--summary slow")
    compactor = Compactor(4000, llm=HttpModel(provider.url, "test-model"))

    def press():
        wait_for_a_request(provider)
        os.kill(os.getpid(), signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        compactor.view(work(20))
    signal.signal(signal.SIGINT, handler)

    # Had it waited for the summary, this conversation would have a fold, and need no request.
    async def again():
        task = asyncio.create_task(compactor.view_async(work(20)))
        while provider.stats()["requests"] < 2:
            assert not task.done()
            await asyncio.sleep(0.01)

    asyncio.run(again())


def test_ctrl_c_in_the_llm_is_no_failed_summary():
    presses = [KeyboardInterrupt]

    def llm(_):
        if presses:
            raise presses.pop()
        return SUMMARY

    compactor = Compactor(4000, llm=llm)
    with pytest.raises(KeyboardInterrupt):
        compactor.view(work(20))
    assert SUMMARY in compactor.view(work(20))[1]["content"]


def test_cancelling_reaches_the_llm_and_leaves_no_fold():
    async def main():
        asked, ended = asyncio.Event(), []

        async def llm(_):
            if asked.is_set():
                return SUMMARY
            asked.set()
            try:
                await asyncio.Future()
            finally:
                ended.append(True)

        compactor = Compactor(4000, llm=llm)
        task = asyncio.create_task(compactor.view_async(work(20)))
        await asked.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert ended
        assert SUMMARY in (await compactor.view_async(work(20)))[1]["content"]

    asyncio.run(main())


def test_cancelling_ends_the_wait_for_a_server(serve):
    provider = serve("--summary slow")

    async def main():
        # The history needs several pieces, so a job that went on would ask again.
        model = HttpModel(provider.url, "test-model", window=4000)
        task = asyncio.create_task(SimpleCompaction().compact(work(20), model))
        await asyncio.to_thread(wait_for_a_request, provider)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert provider.stats()["requests"] == 1


def test_a_client_that_was_used_still_works_after_a_fork(serve):
    provider = serve()
    arguments = (work(20), HttpModel(provider.url, "test-model"))
    SimpleCompaction().compact_sync(*arguments)
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=SimpleCompaction().compact_sync, args=arguments, daemon=True)
    child.start()
    child.join(60)
    assert (child.exitcode, provider.stats()["summaries"]) == (0, 2)
