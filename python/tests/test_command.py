"""The `ctxfold` command that the wheel installs."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(sys.executable).parent
EXAMPLE = Path(__file__).parents[2] / "examples" / "checkout.json"


@pytest.fixture
def env(tmp_path):
    """It has no Rust on its path, and none of the developer's settings."""
    return {"HOME": str(tmp_path), "PATH": f"{SCRIPTS}{os.pathsep}/usr/bin{os.pathsep}/bin"}


def run(env, *arguments, program="ctxfold"):
    return subprocess.run([program, *arguments], env=env, capture_output=True, text=True)


def test_it_compacts_as_the_rust_program_does(env, ctxfold_bin):
    arguments = ["compact", EXAMPLE, "--window", "2500"]
    ours, theirs = run(env, *arguments), run(env, *arguments, program=ctxfold_bin)
    assert "[ctxfold: compacted context]" in ours.stdout
    assert (ours.returncode, ours.stdout, ours.stderr) == (0, theirs.stdout, theirs.stderr)


def test_run_proxies_a_program_and_ends_with_its_exit_code(env, serve):
    provider = serve()
    agent = (
        "import openai; openai.OpenAI(api_key='k').chat.completions.create("
        "model='m', messages=[{'role': 'user', 'content': 'hi'}]); exit(7)"
    )
    done = run(env, "run", "--upstream", provider.url, "--", sys.executable, "-c", agent)
    assert (done.returncode, provider.stats()["requests"]) == (7, 1)
    assert "1 step" in done.stderr


def test_an_agent_is_told_to_start_the_command_and_not_python(env, tmp_path):
    assert run(env, "install", "claude").returncode == 0
    manifest = json.loads(next(tmp_path.rglob("plugin.json")).read_text())
    assert manifest["mcpServers"]["ctxfold"]["command"] == str(SCRIPTS / "ctxfold")


def test_ctrl_c_ends_it_while_it_waits_for_input(env):
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(["ctxfold", "mcp"], env=env, **pipes) as process:
        process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["id"] == 1
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT


def test_a_wrong_flag_is_a_usage_error(env):
    done = run(env, "compact", "--widow")
    assert (done.returncode, "--window" in done.stderr) == (2, True)
