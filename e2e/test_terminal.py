"""What ctxfold does when its output is a terminal."""

import json
import os
import pty
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

# They set the title, write the clipboard, clear the screen and turn the text around.
CODES = ["\x1b]2;title\x07", "\x1b]52;c;aGk=\x07", "\x9b2J", "\u202e"]
TEXT = f"beacon {' '.join(CODES)}"


def on_terminal(*command: str | Path, folder: Path) -> str:
    screen, device = pty.openpty()
    shown = b""
    env = os.environ | {"NO_COLOR": "1"}
    with subprocess.Popen(command, stdout=device, stderr=device, cwd=folder, env=env, umask=0):
        os.close(device)
        # Linux ends a terminal's output with an error.
        with suppress(OSError):
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    return shown.decode()


@pytest.mark.parametrize(
    "arguments",
    [
        "compact talk.json",
        "compact talk.json --to markdown",
        "compact talk.json --to markdown -o /dev/stdout",
        "inspect talk.json",
        "inspect talk.json --json",
        "recall talk.json beacon",
        "recall talk.json beacon --json",
        "recall talk.json --message 1",
        "recall talk.json --message 1 --json",
    ],
)
def test_a_conversations_codes_are_shown_and_not_obeyed(
    ctxfold: Path, tmp_path: Path, arguments: str
) -> None:
    turn = [{"role": "user", "content": TEXT}, {"role": "assistant", "content": f"{TEXT}\n" * 40}]
    (tmp_path / "talk.json").write_text(json.dumps(turn * 8, ensure_ascii=False))
    shown = on_terminal(ctxfold, *arguments.split(), folder=tmp_path)
    assert "beacon" in shown
    assert not set(shown) & set("\x1b\x07\x9b\u202e")


def test_all_that_run_creates_is_for_its_owner_alone(ctxfold: Path, tmp_path: Path) -> None:
    on_terminal(ctxfold, "run", "--upstream", "http://127.0.0.1:0", "--", "true", folder=tmp_path)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert (modes["ctxfold"], modes["run.log"], modes["store.db"]) == (0o700, 0o600, 0o600)
    assert set(modes.values()) == {0o700, 0o600}
