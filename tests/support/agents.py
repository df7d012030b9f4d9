"""The real agent CLIs, run inside a throwaway host against the scripted model."""

import json
import os
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

from doorsign.agents.dialects import DIALECTS
from tests.support import TOOLS, model, require

BIN = TOOLS / "agents/node_modules/.bin"
SCRIPT = Path(sysconfig.get_path("scripts"), "doorsign")
HOME = "/srv/me"
URL = f"http://127.0.0.1:{model.PORT}"


class Cli(NamedTuple):
    words: str  # before the prompt
    resume: str  # the same, for the next turn of the last run
    shell: str  # the tool's name
    env: dict[str, str]
    files: dict[str, object]


_CLAUDE = "--allowedTools Bash,Write,Edit,Read --permission-mode default --verbose"
_CLAUDE += " --output-format stream-json -p"
_CODEX = "exec --skip-git-repo-check -s danger-full-access --dangerously-bypass-hook-trust"
_GEMINI = f"-m gemini-2.5-flash --include-directories {HOME} --yolo -p"
_COPILOT = "--allow-all-tools --allow-all-paths -p"

CLIS = {
    "claude": Cli(
        _CLAUDE,
        f"--continue {_CLAUDE}",
        "Bash",
        {
            "ANTHROPIC_BASE_URL": URL,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_TMPDIR": "/srv/tmp",
        },
        {},
    ),
    "codex": Cli(
        _CODEX,
        f"{_CODEX} resume --last",
        "exec_command",
        {"MODEL_KEY": "dummy"},
        {
            ".codex/config.toml": f"""\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ plugins = false, apps = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{URL}/v1"
wire_api = "responses"
env_key = "MODEL_KEY"
"""
        },
    ),
    "gemini": Cli(
        _GEMINI,
        f"--resume latest {_GEMINI}",
        "run_shell_command",
        {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": URL,
            "GEMINI_CLI_NO_RELAUNCH": "true",
        },
        {
            ".gemini/settings.json": {
                "security": {
                    "auth": {"selectedType": "gemini-api-key"},
                    "folderTrust": {"enabled": False},
                },
                "privacy": {"usageStatisticsEnabled": False},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            }
        },
    ),
    "copilot": Cli(
        _COPILOT,
        f"--continue {_COPILOT}",
        "bash",
        {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{URL}/v1",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": "scripted",
            "COPILOT_AUTO_UPDATE": "false",
        },
        {},
    ),
    "opencode": Cli(
        "run",
        "run --continue",
        "bash",
        {
            f"OPENCODE_DISABLE_{name}": "1"
            for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        }
        | {"npm_config_offline": "true"},
        {
            ".config/opencode/opencode.json": {
                "model": "scripted/m",
                "permission": "allow",
                "provider": {
                    "scripted": {
                        "npm": "@ai-sdk/openai-compatible",
                        "options": {"baseURL": f"{URL}/v1", "apiKey": "dummy"},
                        "models": {"m": {}},
                    }
                },
            }
        },
    ),
}


class Run(NamedTuple):
    shown: str  # to the person
    requests: list[str]  # to the model

    @property
    def finished(self):
        return model.DONE in self.shown


class Agent:
    """A user of `host` with a new home, an empty environment and one CLI."""

    def __init__(self, name, host, cache):
        require((BIN / name).exists(), f"the {name} CLI")
        self.name, self.host, self.cli = name, host, CLIS[name]
        self.home = host / HOME
        dialect = DIALECTS[name]
        self.hooks_path = f"{dialect.folder}/{dialect.hooks_file}".replace("~", HOME)
        env = {"HOME": HOME, "TMPDIR": "/srv/tmp", "SHELL": "/bin/bash", **self.cli.env}
        env["XDG_CACHE_HOME"] = cache  # shared, since Copilot unpacks 200 MB into it
        env["PATH"] = os.pathsep.join(map(str, (BIN, SCRIPT.parent, "/usr/bin", "/bin")))
        self._env = ["env", "-i", "-C", f"{HOME}/project", *(f"{k}={v}" for k, v in env.items())]
        self._steps = []
        host.sh(
            f"mkdir -p {HOME}/project /srv/tmp; sed -i '/^root:/s,:/root:,:{HOME}:,' /etc/passwd"
        )
        for path, content in self.cli.files.items():
            self.write(path, content if isinstance(content, str) else json.dumps(content))

    def write(self, path, text):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(text)

    def doorsign(self, *words):
        return self.host.run(*self._env, SCRIPT, *words).stdout

    def shell(self, command, **more):
        """A step for the host's shell tool."""
        if self.name == "codex":
            return [self.cli.shell, {"cmd": command, "yield_time_ms": 30000, **more}]
        return [self.cli.shell, {"command": command, "description": "a step", **more}]

    def run(self, *steps):
        """One turn: the first of a run, or the next. A step is a command or [tool, arguments]."""
        words = self.cli.resume if self._steps else self.cli.words
        self._steps += [self.shell(step) if isinstance(step, str) else step for step in steps]
        (self.host / "/srv/steps").write_text(json.dumps(self._steps))
        (requests := self.host / "/srv/requests").write_text("")
        scripted = [sys.executable, "-I", model.__file__, "/srv/steps", "/srv/requests"]
        done = self.host.run(*self._env, *scripted, self.name, *words.split(), "Go.", check=False)
        print(done.stdout, done.stderr)  # pytest shows it if the test fails
        return Run(done.stdout + done.stderr, requests.read_text().splitlines())
