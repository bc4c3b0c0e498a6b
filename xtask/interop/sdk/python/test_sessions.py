"""The SDK's own functions list, read, change and copy our sessions."""

import uuid
from pathlib import Path

import claude_agent_sdk as sdk
import pytest
from harness import Case, bash, call, of_type, result_of, say

pytestmark = pytest.mark.anyio


async def test_a_session_is_listed_read_renamed_and_resumed() -> None:
    case = Case({"think": "Hmm."} | bash("echo hi"), say("One."), say("Two."))
    case.write("CLAUDE.md", "Rules that are no prompt.")
    session, folder = str(uuid.uuid4()), str(case.project)
    streamed = await case.run("The first prompt", session_id=session)

    (info,) = sdk.list_sessions(directory=folder)
    assert (info.session_id, info.first_prompt, info.cwd) == (session, "The first prompt", folder)
    stored = sdk.get_session_messages(session, directory=folder)
    shown = [message.uuid for message in streamed if isinstance(message, sdk.AssistantMessage | sdk.UserMessage)]
    assert [message.uuid for message in stored[1:]] == shown
    assert stored[0].message["content"] == "The first prompt"

    sdk.rename_session(session, "My title", directory=folder)
    sdk.tag_session(session, "mine", directory=folder)
    assert result_of(await case.run("Second", resume="My title")).session_id == session
    info = sdk.get_session_info(session, directory=folder)
    assert (info.custom_title, info.tag) == ("My title", "mine")
    assert len(sdk.get_session_messages(session, directory=folder)) == len(stored) + 2
    sdk.delete_session(session, directory=folder)
    assert sdk.list_sessions(directory=folder) == []


async def test_forks_by_the_sdk_and_by_the_flag_keep_history_and_thinking() -> None:
    case = Case({"think": "SIGNED THOUGHT", "say": "One."}, say("Two."), say("Three."), say("Four."))
    first = await case.run("FIRST")
    session, folder = result_of(first).session_id, str(case.project)
    await case.run("SECOND", resume=session)

    cut = of_type(sdk.AssistantMessage, first)[-1].uuid
    fork = sdk.fork_session(session, directory=folder, up_to_message_id=cut).session_id
    assert result_of(await case.run("Third", resume=fork)).session_id == fork
    assert "SIGNED THOUGHT" in case.sent(2) and "SECOND" not in case.sent(2)
    assert result_of(await case.run("Fourth", resume=session, fork_session=True)).session_id != session
    assert "SIGNED THOUGHT" in case.sent(3) and "SECOND" in case.sent(3)
    assert len(sdk.list_sessions(directory=folder)) == 3


async def test_a_subagents_messages_are_read() -> None:
    case = Case(call("Agent", description="A job", prompt="THE JOB"), say("Its report."), say("Done."))
    store = sdk.InMemorySessionStore()
    messages = await case.run(session_store=store)
    session, (task,) = result_of(messages).session_id, of_type(sdk.TaskStartedMessage, messages)
    assert sdk.list_subagents(session, directory=str(case.project)) == [task.task_id]
    stored = sdk.get_subagent_messages(session, task.task_id, directory=str(case.project))
    assert stored[-2].message["content"] == "THE JOB" and stored[-1].message["content"][0]["text"] == "Its report."
    mirrored = await sdk.get_subagent_messages_from_store(store, session, task.task_id, directory=str(case.project))
    assert stored[0].parent_tool_use_id == mirrored[0].parent_tool_use_id == task.tool_use_id


async def test_a_session_goes_on_from_a_store_alone() -> None:
    case, store = Case({"think": "SIGNED THOUGHT", "say": "One."}, say("Two.")), sdk.InMemorySessionStore()
    session = result_of(await case.run("FIRST", session_store=store)).session_id
    (file,) = (Path.home() / ".claude/projects").glob(f"*/{session}.jsonl")
    file.unlink()
    assert result_of(await case.run("Second", session_store=store, resume=session)).session_id == session
    assert "FIRST" in case.sent(1) and "SIGNED THOUGHT" in case.sent(1)
    stored = await sdk.get_session_messages_from_store(store, session, directory=str(case.project))
    assert stored[-1].message["content"][0]["text"] == "Two."
