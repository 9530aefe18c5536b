from typing import final

__all__ = [
    "VERSION",
    "Client",
    "Engine",
    "Error",
    "Job",
    "NoRoomError",
    "Outcome",
    "SummaryError",
    "check_store",
    "recall_tool",
    "run_command",
    "should_auto_compact",
]

VERSION: str

class Error(Exception): ...
class NoRoomError(Error): ...
class SummaryError(Error): ...

@final
class Client:
    def __new__(
        cls,
        format: str,
        base_url: str,
        model: str,
        api_key: str,
        window: int | None,
        timeout: float,
    ) -> Client: ...

@final
class Outcome:
    @property
    def messages(self) -> list[tuple[int, None] | tuple[int | None, str]]: ...
    @property
    def compacted(self) -> bool: ...
    @property
    def summary_failure(self) -> str | None: ...
    @property
    def store_failures(self) -> list[str]: ...
    @property
    def receipt(self) -> str: ...
    @property
    def tokens(self) -> int: ...
    @property
    def usage(self) -> tuple[int, int] | None: ...

@final
class Job:
    def advance(self) -> str | Outcome: ...
    def answer(self, text: str) -> None: ...
    def fail(self, why: str) -> None: ...
    def close(self) -> None: ...

@final
class Engine:
    def __new__(
        cls,
        strategy: str,
        keep: int | None,
        excerpts: bool | None,
        window: int | None,
        control: object,
        format: str | None,
    ) -> Engine: ...
    def view(
        self,
        messages: list[object],
        system: object,
        tools: object,
        usage: object,
        summariser: Client | str | None,
        store: str | None,
    ) -> Job: ...
    def compact(
        self,
        messages: list[object],
        system: object,
        tools: object,
        focus: str | None,
        summariser: Client | str | None,
    ) -> Job: ...
    def recall(self, messages: list[object], arguments: object) -> str: ...

def check_store(path: str) -> None: ...
def recall_tool(format: str) -> str: ...
def run_command(arguments: list[str], program: str) -> int: ...
def should_auto_compact(tokens: int, window: int, ratio: float, reserve: int) -> bool: ...
