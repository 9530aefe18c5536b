"""What a running process uses, as Linux reports it."""

import os
import re
from pathlib import Path


def resident_bytes(pid: int) -> int:
    return _status(pid, "VmRSS")


def anonymous_bytes(pid: int) -> int:
    """The resident size without the program's code, whose pages the kernel drops and reloads."""
    return _status(pid, "RssAnon")


def peak_resident_bytes(pid: int) -> int:
    return _status(pid, "VmHWM")


def reserved_bytes(pid: int) -> int:
    """The address space that it has asked for, used or not."""
    return _status(pid, "VmSize")


def descriptors(pid: int) -> int:
    return sum(1 for _ in Path(f"/proc/{pid}/fd").iterdir())


def cpu_seconds(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(after_name[11]) + int(after_name[12])) / os.sysconf("SC_CLK_TCK")


def _status(pid: int, field: str) -> int:
    (kibibytes,) = re.findall(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
    return int(kibibytes) * 1024
