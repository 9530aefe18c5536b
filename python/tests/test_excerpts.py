"""Folded passages come back beside the user's question."""

import json
import subprocess

from histories import extends, step, work

from ctxfold import Compactor, LedgerCompaction

FACT = "the spare float is kept under the dresser"
QUESTION = {"role": "user", "content": "Where is the spare float kept?"}


def asking():
    history = work(40)
    rows = history[7]["content"].split("\n")
    history[7]["content"] = "\n".join([*rows[:14], FACT, *rows[14:]])
    return [*history, {"role": "assistant", "content": "All are read."}, QUESTION]


def test_they_outlast_a_restart_and_leave_the_history_alone(tmp_path):
    history = asking()
    view = Compactor(8000, store=tmp_path / "store.db").view(history)
    assert FACT in view[-1]["content"]
    assert history == asking()
    assert extends(Compactor(8000, store=tmp_path / "store.db").view(history + step(41)), view)


def test_they_are_those_of_the_command_line(ctxfold_bin):
    command = [ctxfold_bin, "compact", "-", "--window", "8000", "--if-needed"]
    written = json.loads(subprocess.check_output(command, input=json.dumps(asking()), text=True))
    assert written[-1] == Compactor(8000).view(asking())[-1] != QUESTION


def test_they_can_be_turned_off():
    compactor = Compactor(8000, strategy=LedgerCompaction(excerpts=False))
    assert compactor.view(asking())[-1] == QUESTION
