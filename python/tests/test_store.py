"""`Compactor(store=...)`: folds and their summaries outlast the process."""

import json
import multiprocessing
import shutil
import subprocess

import pytest
from histories import extends, is_folded, work

import ctxfold
from ctxfold import Compactor

WINDOW = 4000


def summarising(text, store):
    return Compactor(WINDOW, llm=lambda _: text, store=store)


def test_a_restart_keeps_the_fold_and_its_summary(tmp_path):
    store = tmp_path / "data/store.db"
    before = summarising("The first process wrote this.", store).view(work(30))
    after = summarising("The second process wrote this.", store).view(work(31))
    assert "The first process wrote this." in after[1]["content"]
    assert extends(after, before)


def test_what_it_stores_never_expires_and_can_be_recalled(ctxfold_bin, tmp_path):
    def run(*arguments):
        return subprocess.check_output([ctxfold_bin, *arguments, "--store", tmp_path / "store.db"])

    history = work(30)
    view = Compactor(WINDOW, store=tmp_path / "store.db").view(history)
    [entry] = json.loads(run("store", "list", "--json"))
    assert (entry["expires"], entry["caller"]) == (None, "python")
    assert entry["fold"] in view[1]["content"]
    assert json.loads(run("recall", entry["fold"], "--message", "3", "--json")) == history[3]


def test_a_forked_process_can_use_it(tmp_path):
    compactor = summarising("The parent wrote this.", tmp_path / "store.db")
    child = multiprocessing.get_context("fork").Process(target=compactor.view, args=[work(30)])
    child.start()
    child.join()
    view = summarising("It was made again.", tmp_path / "store.db").view(work(30))
    assert "The parent wrote this." in view[1]["content"]


def test_a_store_that_fails_later_costs_only_one_warning(tmp_path, caplog):
    compactor = Compactor(WINDOW, store=tmp_path / "data/store.db")
    before = compactor.view(work(30))
    shutil.rmtree(tmp_path / "data")
    (tmp_path / "data").write_text("in the way")
    assert extends(compactor.view(work(31)), before)
    assert is_folded(compactor.view(work(30, "pump")))
    [warning] = caplog.messages
    assert "the store cannot be opened" in warning


def test_a_file_that_is_no_store_is_refused_at_once_and_left_alone(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("my notes\n" * 900)
    with pytest.raises(ctxfold.Error, match=r"notes\.txt"):
        Compactor(WINDOW, store=notes)
    assert notes.read_text() == "my notes\n" * 900
