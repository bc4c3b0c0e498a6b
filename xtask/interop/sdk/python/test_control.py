"""A client steers a running agent."""

import uuid
from collections.abc import AsyncIterator

import pytest
from claude_agent_sdk import TaskNotificationMessage, TaskStartedMessage, UserMessage, query
from harness import REPOSITORY, Case, Json, bash, call, of_type, rest_of_turn, result_of, say, system, turn

pytestmark = pytest.mark.anyio


async def messages_of(*prompts: tuple[str, str]) -> AsyncIterator[Json]:
    for name, text in prompts:
        yield {"type": "user", "uuid": name, "message": {"role": "user", "content": text}}


async def test_many_turns_with_changes_of_model_and_mode() -> None:
    write = call("Write", file_path="a", content="x")
    case = Case(write, say("Denied."), write, say("Written."))
    async with case.client() as client:
        assert "compact" in [command["name"] for command in (await client.get_server_info())["commands"]]
        assert (await client.get_context_usage())["totalTokens"] > 0
        assert result_of(await turn(client, "FIRST")).permission_denials and not case.has("a")
        await client.set_model("haiku")
        await client.set_permission_mode("acceptEdits")
        (init,) = system("init", await turn(client, "Second"))
        usage = await client.get_context_usage()
        with pytest.raises(Exception, match="no user message"):
            await client.rewind_files(str(uuid.uuid4()))
    assert case.has("a") and "FIRST" in case.sent(2)
    assert init["model"] == usage["model"] == case.request(2)["model"] and "haiku" in init["model"]
    assert 0 < usage["totalTokens"] < usage["maxTokens"]


async def test_the_end_of_input_finishes_the_queued_turns() -> None:
    case = Case(say("One."), say("Two."))
    prompts = messages_of((str(uuid.uuid4()), "First"), (str(uuid.uuid4()), "Second"))
    messages = [message async for message in query(prompt=prompts, options=case.options())]
    assert [message.result for message in messages if hasattr(message, "result")] == ["One.", "Two."]


async def test_a_message_joins_the_running_turn_and_is_replayed() -> None:
    case = Case(bash("touch started; until [ -e go ]; do sleep 0.05; done"), say("Both done."))
    names = [str(uuid.uuid4()), str(uuid.uuid4())]
    async with case.client(permission_mode="bypassPermissions", extra_args={"replay-user-messages": None}) as client:
        await client.query(messages_of((names[0], "Start")))
        await case.until_written("started")
        await client.query(messages_of((names[1], "AND THIS")))
        await client.get_mcp_status()
        case.write("go", "")
        messages = await rest_of_turn(client)
    assert result_of(messages).user_message_uuids == names and "AND THIS" in case.sent(1)
    assert [message.uuid for message in of_type(UserMessage, messages) if not message.tool_use_result] == names


async def test_an_interrupt_ends_the_turn_and_not_the_session() -> None:
    case = Case(bash("touch started; sleep 600"), say("Again."))
    async with case.client(permission_mode="bypassPermissions") as client:
        await client.query("Go")
        await case.until_written("started")
        await client.interrupt()
        assert result_of(await rest_of_turn(client)).terminal_reason == "aborted_tools"
        assert result_of(await turn(client, "Again")).result == "Again."


async def test_a_task_is_stopped() -> None:
    case = Case(call("Bash", command="sleep 600", run_in_background=True), say("Started."), say("Started."))
    async with case.client(permission_mode="bypassPermissions") as client:
        (task,) = of_type(TaskStartedMessage, await turn(client, "Go"))
        await client.stop_task(task.task_id)
        ended = await anext(m async for m in client.receive_messages() if isinstance(m, TaskNotificationMessage))
    assert (ended.task_id, ended.status) == (task.task_id, "stopped")


async def test_an_external_server_is_listed_toggled_and_reconnected() -> None:
    case = Case(call("mcp__sh__ping"), say("One."), say("Two."))
    servers = {"sh": {"command": "sh", "args": [str(REPOSITORY / "crates/cli/tests/e2e/mcp/server.sh"), "sh"]}}
    async with case.client(mcp_servers=servers, allowed_tools=["mcp__sh"]) as client:
        await turn(client, "First")
        first = (case.project / "sh.pid").read_text()
        await client.reconnect_mcp_server("sh")
        (status,) = (await client.get_mcp_status())["mcpServers"]
        assert status["status"] == "connected" and (case.project / "sh.pid").read_text() != first
        await client.toggle_mcp_server("sh", False)
        assert (await client.get_mcp_status())["mcpServers"][0]["status"] == "disabled"
        await turn(client, "Second")
    assert "pong from sh" in case.sent(1) and "mcp__sh__ping" not in case.tools(2)


async def test_files_are_rewound_to_a_prompt() -> None:
    case = Case(call("Write", file_path="new.txt", content="x"), say("Written."))
    replay = {"replay-user-messages": None}
    async with case.client(enable_file_checkpointing=True, extra_args=replay, permission_mode="acceptEdits") as client:
        prompt = of_type(UserMessage, await turn(client, "Write it"))[0]
        assert case.has("new.txt") and prompt.uuid
        await client.rewind_files(prompt.uuid)
    assert not case.has("new.txt")


async def test_init_names_the_output_style_of_the_settings() -> None:
    case = Case(say("Done."))
    case.write(".claude/settings.local.json", '{"outputStyle": "without-a-file"}')
    (init,) = system("init", await case.run(setting_sources=["local"]))
    assert init["output_style"] == "without-a-file"
