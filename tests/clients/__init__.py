"""Small applications on real client libraries, each with an environment of its own.

Every application in `apps/` offers the model one tool, `get_weather`, and returns its last text. It reads the
address of `tests/provider.py` from PROVIDER_URL, and knows nothing of casewatch.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from uv import find_uv_bin

APPS = Path(__file__).parent / "apps"
ENVIRONMENTS = Path(__file__).parents[2] / ".casewatch" / "clients"
PACKAGES = {
    "openai": ["openai"],
    "anthropic": ["anthropic"],
    "google-genai": ["google-genai"],
    "litellm": ["litellm"],
    "langchain": ["langchain", "langchain-openai", "langchain-anthropic"],
    "pydantic-ai": ["pydantic-ai-slim[openai,anthropic]"],
    "openai-agents": ["openai-agents"],
    "boto3": ["boto3"],
    "ollama": ["ollama"],
    "fastapi": ["fastapi", "uvicorn"],
    "node-openai": ["openai"],
    "node-ai": ["ai", "@ai-sdk/openai", "@ai-sdk/anthropic", "zod"],
}
# Nothing but the model calls may leave an application.
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # or it looks for a .env file
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


@dataclass(frozen=True)
class Client:
    environment: str  # or "", for what casewatch's own environment and Node have already
    file: str
    function: str  # in Node, the command's argument
    protocol: str
    streams: bool = False

    @property
    def name(self):
        return (self.environment or self.file) + self.function.removeprefix("answer").replace("_", "-")

    @property
    def is_node(self):
        return self.file.endswith(".mjs")

    @property
    def folder(self):
        return ENVIRONMENTS / self.environment if self.environment else APPS

    @property
    def python(self):
        return self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    @property
    def system(self):
        """As a user would write it in _suite.yaml."""
        if self.is_node:
            return {"command": ["node", str(self.folder / self.file), self.function]}
        own = {"interpreter": str(self.python)} if self.environment else {}
        return {"python": f"{self.file}:{self.function}", **own}

    def install(self):
        """Makes the environment with the newest releases, unless it is there. Delete its folder to upgrade."""
        packages, marker = PACKAGES[self.environment], self.folder / "installed.txt"
        if not marker.exists() or marker.read_text().split() != packages:
            self.folder.mkdir(parents=True, exist_ok=True)
            if self.is_node:
                _run(shutil.which("npm"), "install", "--prefix", self.folder, *_NPM_FLAGS, *packages)
            else:
                _run(find_uv_bin(), "venv", "--allow-existing", "--python", sys.executable, self.folder)
                _run(find_uv_bin(), "pip", "install", "--python", self.python, *packages)
            marker.write_text("\n".join(packages))
        if self.is_node:  # Node looks for packages beside the file
            shutil.copy(APPS / self.file, self.folder)

    def write_suite(self, project, url, **settings):
        if self.environment:
            self.install()
        shutil.copy(APPS / self.file, project.root)
        project.env |= variables(url)
        project.suite(system=self.system, **settings)


_NPM_FLAGS = ("--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts")


def variables(url):
    """What every application needs in its environment."""
    assert urlsplit(url).hostname == "127.0.0.1", "these applications are for a provider on loopback"
    return OFFLINE | {"PROVIDER_URL": url, "PROVIDER_KEY": "sk-loopback-0123456789abcdef"}


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


CLIENTS = [
    Client("openai", "with_openai.py", "answer", "chat"),
    Client("openai", "with_openai.py", "answer_async", "chat"),
    Client("openai", "with_openai.py", "answer_streamed", "chat", streams=True),
    Client("openai", "with_openai.py", "answer_azure", "chat"),
    Client("openai", "with_openai.py", "answer_responses", "responses"),
    Client("openai", "with_openai.py", "answer_responses_streamed", "responses", streams=True),
    Client("anthropic", "with_anthropic.py", "answer", "anthropic"),
    Client("anthropic", "with_anthropic.py", "answer_streamed", "anthropic", streams=True),
    Client("google-genai", "with_google.py", "answer", "gemini"),
    Client("google-genai", "with_google.py", "answer_streamed", "gemini", streams=True),
    Client("litellm", "with_litellm.py", "answer", "chat"),
    Client("litellm", "with_litellm.py", "answer_anthropic", "anthropic"),
    Client("litellm", "with_litellm.py", "answer_gemini", "gemini"),
    Client("langchain", "with_langchain.py", "answer", "chat"),
    Client("langchain", "with_langchain.py", "answer_anthropic", "anthropic"),
    Client("pydantic-ai", "with_pydantic_ai.py", "answer", "responses"),
    Client("pydantic-ai", "with_pydantic_ai.py", "answer_anthropic", "anthropic", streams=True),
    Client("openai-agents", "with_agents.py", "answer", "responses"),
    Client("boto3", "with_boto3.py", "answer", "bedrock"),
    Client("boto3", "with_boto3.py", "answer_streamed", "bedrock", streams=True),
    Client("ollama", "with_ollama.py", "answer", "ollama"),
    Client("ollama", "with_ollama.py", "answer_streamed", "ollama", streams=True),
    Client("node-openai", "with_openai.mjs", "answer", "chat"),
    Client("node-openai", "with_openai.mjs", "answer_streamed", "chat", streams=True),
    Client("node-ai", "with_ai.mjs", "answer", "responses"),
    Client("node-ai", "with_ai.mjs", "answer_streamed", "responses", streams=True),
    Client("node-ai", "with_ai.mjs", "answer_anthropic", "anthropic"),
]
