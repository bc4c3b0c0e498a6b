"""The agent calls the host's own functions."""

from typing import Any

import anyio
import pytest
from claude_agent_sdk import (
    HookEventMessage,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    create_sdk_mcp_server,
    tool,
)
from harness import Case, Json, bash, call, of_type, rest_of_turn, result_of, say, turn

pytestmark = pytest.mark.anyio


async def test_the_permission_callback_denies_changes_and_remembers() -> None:
    case = Case(bash("echo free"), bash("rm precious"), bash("touch a"), bash("touch a"), say("Done."))
    case.write("precious", "")
    asked = []

    async def decide(name: str, arguments: Json, context: Any) -> Any:
        asked.append(arguments["command"])
        if "rm" in arguments["command"]:
            return PermissionResultDeny(message="NOT THAT")
        return PermissionResultAllow(updated_input={"command": "touch b"}, updated_permissions=context.suggestions)

    async with case.client(can_use_tool=decide) as client:
        result = result_of(await turn(client, "Go"))
    assert asked == ["rm precious", "touch a"] and "NOT THAT" in case.sent(2)
    assert case.has("precious") and case.has("a") and case.has("b")
    assert [denial["tool_input"] for denial in result.permission_denials] == [{"command": "rm precious"}]


async def test_a_prompt_is_answered_after_a_resume_once() -> None:
    case = Case(call("Bash", command="echo ran >> count"), say("Done."), say("Again."))
    asked = []

    async def never(name: str, arguments: Json, context: Any) -> Any:
        asked.append(context.tool_use_id)
        await anyio.sleep_forever()

    async def allow(name: str, arguments: Json, context: Any) -> Any:
        asked.append(context.tool_use_id)
        return PermissionResultAllow()

    # The SDK does not tell the agent's process id, but the agent is the parent of its hooks.
    note_pid = '{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo $PPID > pid"}]}]}}'
    async with case.client(can_use_tool=never, settings=note_pid) as client:
        await client.query("Go")
        while not asked:
            await anyio.sleep(0.01)
        await anyio.run_process(["sh", "-c", "kill -TERM $(cat pid)"], cwd=case.project)
        assert result_of(await rest_of_turn(client)).terminal_reason == "aborted_tools"
    async with case.client(can_use_tool=allow, continue_conversation=True) as client:
        assert result_of(await rest_of_turn(client)).result == "Done."
    async with case.client(can_use_tool=allow, continue_conversation=True) as client:
        assert result_of(await turn(client, "More")).result == "Again."
    assert asked == [asked[0]] * 2 and (case.project / "count").read_text() == "ran\n"


async def test_hooks_run_around_the_prompt_the_calls_and_the_stop() -> None:
    case = Case(bash("touch forbidden"), bash("echo fine"), say("Done."), say("Really done."))
    heard = []

    async def hook(event: Json, call_id: str | None, context: Any) -> Json:
        name = event["hook_event_name"]
        heard.append(name)
        if name == "Stop":
            return {} if event["stop_hook_active"] else {"decision": "block", "reason": "GO ON"}
        if name == "PreToolUse" and "forbidden" in event["tool_input"]["command"]:
            return {"hookSpecificOutput": {"hookEventName": name, "permissionDecision": "deny"}}
        return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": f"FROM {name}"}}

    events = ["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "Notification"]
    hooks = {event: [HookMatcher(hooks=[hook])] for event in events}
    messages = await case.run(hooks=hooks, permission_mode="bypassPermissions", include_hook_events=True)
    assert heard == ["UserPromptSubmit", "PreToolUse", "PreToolUse", "PostToolUse", "Stop", "Stop"]
    assert all(text in case.sent(3) for text in ["FROM UserPromptSubmit", "FROM PostToolUse", "GO ON"])
    assert result_of(messages).result == "Really done." and not case.has("forbidden")
    assert len(of_type(HookEventMessage, messages)) >= 2 * len(heard)


async def test_a_guard_that_raises_blocks_the_call() -> None:
    async def broken(event: Json, call_id: str | None, context: Any) -> Json:
        raise RuntimeError("IT BROKE")

    case = Case(bash("touch a"), say("Done."))
    hooks = {"PreToolUse": [HookMatcher(matcher="Bash", hooks=[broken], on_failure="block")]}
    messages = await case.run(hooks=hooks, permission_mode="bypassPermissions")
    assert result_of(messages).permission_denials and not case.has("a")


async def test_an_in_process_server() -> None:
    @tool("divide", "Divides two numbers", {"a": int, "b": int})
    async def divide(arguments: Json) -> Json:
        return {"content": [{"type": "text", "text": f"quotient {arguments['a'] // arguments['b']}"}]}

    case = Case(call("mcp__math__divide", a=84, b=2), call("mcp__math__divide", a=1, b=0), say("Done."))
    servers = {"math": create_sdk_mcp_server("math", tools=[divide])}
    assert result_of(await case.run(mcp_servers=servers, allowed_tools=["mcp__math__divide"])).result == "Done."
    assert "quotient 42" in case.sent(1) and "by zero" in case.sent(2) and '"is_error": true' in case.sent(2)
