"""Runs `agent` on the tasks of Harbor, the runner of Terminal-Bench. docs/scoring.md has the command."""

import asyncio
import json
import shlex
from pathlib import Path
from typing import Annotated

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import (
    AgentAuthenticationError,
    AgentSafetyRefusalError,
    ApiInternalServerError,
    ApiOverloadedError,
    ApiRateLimitError,
    BaseInstalledAgent,
    ErrorPattern,
    UnknownApiError,
    with_prompt_template,
)
from harbor.agents.options import Cli, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from pydantic import Field

BINARY = "/installed-agent/agent"
INSTRUCTION = "/installed-agent/instruction.md"
SESSION = "trial"
# The variables of the host that each provider gets. Pass any others with `--ae`.
VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
}


class Options(InstalledAgentOptions):  # type: ignore[misc]
    """What `--ak NAME=VALUE` sets."""

    binary: Path = Field(description="The `agent` binary to upload, built for the tasks' containers.")
    timeout: Annotated[str | None, Cli("--timeout")] = Field(None, description="The time limit, such as 14m.")
    max_turns: Annotated[int | None, Cli("--max-turns")] = Field(None, description="The most turns for a task.")
    max_budget_usd: Annotated[float | None, Cli("--max-budget-usd")] = Field(None, description="The most for a task.")
    reasoning_effort: Annotated[str | None, Cli("--effort")] = Field(None, description="The model's effort.")
    flags: str = Field("", description="Further flags of `agent`, split as a shell would.")


class Agent(BaseInstalledAgent):  # type: ignore[misc]
    """Uploads the binary, runs it with every permission, and leaves an ATIF trajectory among the logs."""

    capabilities = AgentCapabilities(atif=True, reasoning_effort=True)
    options_model = Options
    # Matched against stderr. Of two matches that end at the same place, Harbor takes the first.
    ERROR_PATTERNS = [
        ErrorPattern(r"API error: HTTP 429.*", ApiRateLimitError),
        ErrorPattern(r"API error: HTTP 529.*", ApiOverloadedError),
        ErrorPattern(r"API error: HTTP 5\d\d.*", ApiInternalServerError),
        ErrorPattern(r"API error: HTTP 40[13].*", AgentAuthenticationError),
        ErrorPattern(r"API error: .*", UnknownApiError),
        ErrorPattern(r"declined the request", AgentSafetyRefusalError),
    ]

    @staticmethod
    def name() -> str:
        return "agent"

    def get_version_command(self) -> str:
        return f"{BINARY} --version"

    def parse_version(self, stdout: str) -> str:
        """The output is `PROTOCOL (agent VERSION)`."""
        return stdout.split()[-1].rstrip(")")

    async def install(self, environment: BaseEnvironment) -> None:
        await environment.upload_file(self.options.binary, BINARY)
        await self.exec_as_root(environment, f"chmod 755 {BINARY} && {BINARY} --version")
        # The binary trusts the system's roots, which a small image may lack.
        found = await environment.exec("test -s /etc/ssl/certs/ca-certificates.crt || test -d /etc/pki/tls")
        if found.return_code != 0:
            await self.ensure_system_dependencies(environment, ("ca_certificates",))

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        provider, _, model = (self.model_name or "").partition("/")
        if not model:
            raise ValueError("name the model as PROVIDER/MODEL, such as -m anthropic/claude-opus-5-6")
        # A file, since an instruction can be longer than a command line.
        (self.logs_dir / "instruction.md").write_text(instruction, encoding="utf-8")
        await environment.upload_file(self.logs_dir / "instruction.md", INSTRUCTION)

        logs = shlex.quote(str(self.environment_logs_dir))
        # The verifier runs after the agent has exited, and some tasks ask for a service that it then calls.
        fixed = "--dangerously-skip-permissions --keep-processes --output-format stream-json --progress off"
        chosen = shlex.join(["--provider", provider, "--model", model, *shlex.split(self.options.flags)])
        session = f"--session-dir {logs}/sessions"
        command = (
            f"echo $$ > {logs}/pid; exec {BINARY} -p --name {SESSION} {session} {fixed} {self.build_cli_flags()} "
            f"{chosen} < {INSTRUCTION} > {logs}/stream.jsonl"
        )
        variables = {name: value for name in VARIABLES.get(provider, ()) if (value := self._get_env(name))}
        try:
            await self.exec_as_agent(environment, command, env=variables)
        except asyncio.CancelledError:
            # Harbor's time limit only stops waiting, and the agent would go on spending.
            await environment.exec(f'kill "$(cat {logs}/pid)"')
            raise
        finally:
            await environment.exec(f"{BINARY} report {SESSION} {session} --format atif > {logs}/trajectory.json")

    def populate_context_post_run(self, context: AgentContext) -> None:
        file = self.logs_dir / "trajectory.json"
        if not file.exists() or file.stat().st_size == 0:
            # The run ended before it had a session.
            file.unlink(missing_ok=True)
            return
        totals = json.loads(file.read_text(encoding="utf-8"))["final_metrics"]
        context.n_input_tokens = totals.get("total_prompt_tokens")
        context.n_cache_tokens = totals.get("total_cached_tokens")
        context.n_output_tokens = totals.get("total_completion_tokens")
        context.cost_usd = totals.get("total_cost_usd")
