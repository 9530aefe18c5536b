"""How each agent is set up in a scratch home: a dummy key, no telemetry, no updates."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

INSTALLED = Path(os.environ["CTXFOLD_E2E_AGENTS"])
NPM = INSTALLED / "npm" / "node_modules"
LARGE_WINDOW = 400_000
PROMPT = "Read every gauge, one command a step, and tell me when all are done. Change no file."


@dataclass(frozen=True)
class Setup:
    home: Path
    url: str
    """The provider's root, without `/v1`."""
    window: int | None
    """What the agent is told of the window."""

    def write(self, path: str, text: str) -> None:
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


@dataclass(frozen=True)
class Launch:
    command: list[str]
    env: dict[str, str]


def claude_code(setup: Setup) -> Launch:
    program = str(NPM / "@anthropic-ai/claude-code-linux-x64/claude")
    switches = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY"]
    env = dict.fromkeys([*switches, "DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING"], "1")
    env |= {"ANTHROPIC_BASE_URL": setup.url, "ANTHROPIC_API_KEY": "dummy"}
    if setup.window:
        env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(setup.window)
    # By default it puts a result as large as the task's into a file.
    setup.write(".claude/settings.json", json.dumps({"bashOutputMaxChars": 100_000}))
    allowed = ["--allowedTools", "Bash", "--permission-mode", "default"]
    return Launch([program, *allowed, "-p", PROMPT], env)


def codex(setup: Setup) -> Launch:
    program = str(NPM / ".bin/codex")
    off = ["plugins", "remote_plugin", "apps", "daemon_auto_start", "daemon_updates"]
    lines = [
        f"model_context_window = {setup.window}" if setup.window else "",
        'model_provider = "test"',
        'approval_policy = "never"',
        'sandbox_mode = "workspace-write"',
        'web_search = "disabled"',
        "check_for_update_on_startup = false",
        "analytics.enabled = false",
        "feedback.enabled = false",
        'otel.metrics_exporter = "none"',
        *(f"features.{feature} = false" for feature in off),
        "[model_providers.test]",
        'name = "test"',
        f'base_url = "{setup.url}/v1"',
        'env_key = "TEST_KEY"',
    ]
    setup.write(".codex/config.toml", "\n".join(lines))
    return Launch([program, "exec", "--skip-git-repo-check", PROMPT], {"TEST_KEY": "dummy"})


def gemini_cli(setup: Setup) -> Launch:
    # It takes an MCP server only from its settings, where the manual has users add ours.
    recall = {"command": os.environ["CTXFOLD_BIN"], "args": ["mcp"], "trust": True}
    settings: dict[str, dict[str, object]] = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        # The task's steps are all alike, and one of its results is large.
        "model": {"disableLoopDetection": True},
        "tools": {"truncateToolOutputThreshold": 100_000},
        "mcpServers": {"ctxfold": recall},
    }
    if setup.window:
        settings["model"] |= {"compressionThreshold": 0.8 * setup.window / 2**20}
    setup.write(".gemini/settings.json", json.dumps(settings))
    env = {"GOOGLE_GEMINI_BASE_URL": setup.url, "GEMINI_API_KEY": "dummy"}
    flags = ["--model", "test-model", "--skip-trust", "--allowed-tools", "run_shell_command"]
    return Launch([str(NPM / ".bin/gemini"), *flags, "-p", PROMPT], env)


def kimi_cli(setup: Setup) -> Launch:
    program = str(INSTALLED / "kimi-cli/bin/kimi")
    lines = [
        'default_model = "test"',
        "telemetry = false",
        f'providers.test = {{ type = "kimi", base_url = "{setup.url}/v1", api_key = "dummy" }}',
        "loop_control.reserved_context_size = 4000",
        "[models.test]",
        'provider = "test"',
        'model = "test-model"',
        f"max_context_size = {setup.window or LARGE_WINDOW}",
    ]
    setup.write(".kimi/config.toml", "\n".join(lines))
    env = dict.fromkeys(["KIMI_CLI_NO_AUTO_UPDATE", "KIMI_DISABLE_TELEMETRY"], "1")
    return Launch([program, "--print", "--final-message-only", "-p", PROMPT], env)


def opencode(setup: Setup) -> Launch:
    limit = {"context": setup.window or LARGE_WINDOW, "output": 4000}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{setup.url}/v1", "apiKey": "dummy"},
        "models": {"test-model": {"limit": limit}},
    }
    config = {
        "autoupdate": False,
        "share": "disabled",
        "model": "test/test-model",
        "small_model": "test/test-model",
        "enabled_providers": ["test"],
        "permission": {"*": "ask", "bash": "allow"},
        "provider": {"test": provider},
    }
    setup.write(".config/opencode/opencode.json", json.dumps(config))
    off = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE", "CLAUDE_CODE"]
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in off}
    env |= {"OPENCODE_PURE": "1", "npm_config_offline": "true"}
    return Launch([str(NPM / "opencode-linux-x64/bin/opencode"), "run", PROMPT], env)


def pi(setup: Setup) -> Launch:
    model = {"id": "test-model", "contextWindow": setup.window or LARGE_WINDOW, "maxTokens": 4000}
    provider = {
        "baseUrl": f"{setup.url}/v1",
        "api": "openai-completions",
        "apiKey": "dummy",
        "models": [model],
    }
    setup.write(".pi/agent/models.json", json.dumps({"providers": {"test": provider}}))
    choice = ["--provider", "test", "--model", "test-model"]
    env = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
    return Launch([str(NPM / ".bin/pi"), *choice, "-p", PROMPT], env)


CLIENTS: dict[str, Callable[[Setup], Launch]] = {
    "claude": claude_code,
    "codex": codex,
    "gemini": gemini_cli,
    "kimi": kimi_cli,
    "opencode": opencode,
    "pi": pi,
}
