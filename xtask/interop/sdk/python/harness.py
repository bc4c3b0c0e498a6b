"""One test's folder, its scripted replies, and the requests that the model was sent."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any, TypeVar

import anyio
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, ResultMessage, SystemMessage, query

Json = dict[str, Any]
T = TypeVar("T")
REPOSITORY = Path(os.environ["REPOSITORY"])


def say(text: str) -> Json:
    return {"say": text}


def call(tool: str, **arguments: Any) -> Json:
    return {"call": tool, "input": arguments}


def bash(command: str) -> Json:
    return call("Bash", command=command)


def of_type(kind: type[T], messages: list[Any]) -> list[T]:
    return [message for message in messages if isinstance(message, kind)]


def result_of(messages: list[Any]) -> Any:
    (result,) = of_type(ResultMessage, messages)
    return result


def system(subtype: str, messages: list[Any]) -> list[Json]:
    return [message.data for message in of_type(SystemMessage, messages) if message.subtype == subtype]


async def turn(client: ClaudeSDKClient, prompt: str) -> list[Any]:
    await client.query(prompt)
    return await rest_of_turn(client)


async def rest_of_turn(client: ClaudeSDKClient) -> list[Any]:
    return [message async for message in client.receive_response()]


class Case:
    def __init__(self, *steps: Json) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=os.environ["CASES"]))
        self.project = self.folder / "project"
        self.project.mkdir()
        self.variables = {"ANTHROPIC_CUSTOM_HEADERS": f"x-case: {self.folder.name}", "MCP_TIMEOUT": "170000"}
        (self.folder / "script.json").write_text(json.dumps(steps))

    def options(self, **chosen: Any) -> ClaudeAgentOptions:
        return ClaudeAgentOptions(cli_path=os.environ["AGENT"], cwd=self.project, env=self.variables, **chosen)

    def client(self, **chosen: Any) -> ClaudeSDKClient:
        return ClaudeSDKClient(self.options(**chosen))

    async def run(self, prompt: str = "Go", **chosen: Any) -> list[Any]:
        return [message async for message in query(prompt=prompt, options=self.options(**chosen))]

    def write(self, name: str, text: str) -> Path:
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def has(self, name: str) -> bool:
        return (self.project / name).exists()

    async def until_written(self, name: str) -> None:
        while not self.has(name):
            await anyio.sleep(0.01)

    def request(self, index: int) -> Json:
        body: Json = json.loads((self.folder / "requests.jsonl").read_text().split("\n")[index])
        return body

    def sent(self, index: int) -> str:
        """The messages of a request, as text to search."""
        return json.dumps(self.request(index)["messages"])

    def tools(self, index: int) -> list[str]:
        return [tool["name"] for tool in self.request(index).get("tools", [])]
