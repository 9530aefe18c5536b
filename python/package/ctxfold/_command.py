"""The `ctxfold` command, which is in the native module."""

import signal
import sys
from pathlib import Path

from ctxfold import _native


def main() -> int:
    # Python's own handler would note a Ctrl-C and wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Python ignores this one, and the programs that `run` starts would inherit that.
    if sys.platform != "win32":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    # On Windows the launcher takes the ending off its own name.
    program = Path(sys.argv[0]).absolute().with_suffix(".exe" if sys.platform == "win32" else "")
    return _native.run_command(["ctxfold", *sys.argv[1:]], str(program))
