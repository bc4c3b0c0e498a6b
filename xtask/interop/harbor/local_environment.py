"""A Harbor environment without Docker: a temporary folder as the root, around the host's read-only system folders."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc")


class LocalEnvironment(BaseEnvironment):  # type: ignore[misc]
    """Runs each command under bubblewrap, with the host's network and none of its variables."""

    root: Path

    @staticmethod
    def type() -> str:
        return "local"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities()

    def _validate_definition(self) -> None:
        """There is no image to build."""

    def _host_path(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    async def start(self, force_build: bool) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="harbor-root-"))
        for folder in ("app", "root", "tmp", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self.root / folder).mkdir(parents=True)

    async def stop(self, delete: bool) -> None:
        shutil.rmtree(self.root)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        self._host_path(target_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source_path, self._host_path(target_path))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        shutil.copytree(source_dir, self._host_path(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        shutil.copy(self._host_path(source_path), target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        shutil.copytree(self._host_path(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        mounts = ["--bind", str(self.root), "/", "--dev", "/dev", "--bind", "/proc", "/proc"]
        mounts += [word for folder in SYSTEM for word in ("--ro-bind-try", folder, folder)]
        process = await asyncio.create_subprocess_exec(
            shutil.which("bwrap") or "bwrap",
            *mounts,
            *("--chdir", cwd or "/app", "bash", "-c", command),
            env={"HOME": "/root", "PATH": "/usr/bin:/bin", **(self._merge_env(env) or {})},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        stdout, stderr = await asyncio.wait_for(process.communicate(), timeout_sec)
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=process.returncode)
