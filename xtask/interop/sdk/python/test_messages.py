"""Options become requests, and our output becomes the SDK's typed messages."""

import json
import os
import subprocess
import sys

import pytest
from claude_agent_sdk import (
    AgentDefinition,
    AssistantMessage,
    ConversationResetMessage,
    ResultError,
    StreamEvent,
    TaskNotificationMessage,
    TaskProgressMessage,
    TaskStartedMessage,
    TextBlock,
    ThinkingBlock,
    ToolUseBlock,
    UserMessage,
)
from harness import REPOSITORY, Case, bash, call, of_type, result_of, say, system, turn

pytestmark = pytest.mark.anyio


def test_the_example_in_the_manual() -> None:
    case = Case(call("Write", file_path="fixed.txt", content="x"), say("The test passes."))
    example = (REPOSITORY / "docs/sdks.md").read_text().split("```python\n")[1].split("```")[0]
    variables = os.environ | case.variables
    run = subprocess.run([sys.executable, "-c", example], cwd=case.project, env=variables, capture_output=True)
    assert (run.stdout, run.stderr, run.returncode) == (b"The test passes.\n", b"", 0)
    assert case.has("fixed.txt")


async def test_a_turn_with_a_call() -> None:
    case = Case({"think": "Hmm.", "say": "Looking."} | bash("echo hello"), say("Done."))
    errors: list[str] = []
    messages = await case.run(stderr=errors.append)
    blocks = [block for message in of_type(AssistantMessage, messages) for block in message.content]
    assert [type(block) for block in blocks] == [ThinkingBlock, TextBlock, ToolUseBlock, TextBlock]
    (outcome,) = of_type(UserMessage, messages)
    assert (outcome.content[0].tool_use_id, outcome.tool_use_result["stdout"].strip()) == (blocks[2].id, "hello")
    result, (init,) = result_of(messages), system("init", messages)
    assert (result.result, result.is_error, result.num_turns) == ("Done.", False, 2)
    assert result.total_cost_usd == result.model_usage[init["model"]]["costUSD"] > 0
    assert (init["cwd"], init["session_id"], errors) == (str(case.project), result.session_id, [])


async def test_options_reach_the_request() -> None:
    case = Case(say("Done."))
    case.write("plugin/skills/lint/SKILL.md", "---\ndescription: Lints\n---\nLint.")
    case.write("CLAUDE.md", "PROJECT RULES")
    messages = await case.run(
        model="sonnet",
        fallback_model="haiku",
        system_prompt="-starts with a dash",
        tools=["Read", "Bash", "Grep"],
        allowed_tools=["LS", "Bash(git log *)"],
        disallowed_tools=["Grep"],
        permission_mode="plan",
        max_turns=3,
        max_budget_usd=5,
        effort="low",
        thinking={"type": "adaptive", "display": "summarized"},
        task_budget={"total": 50_000},
        betas=["context-1m-2025-08-07"],
        add_dirs=[case.folder],
        settings='{"unheardOf": 1}',
        setting_sources=[],
        strict_mcp_config=True,
        plugins=[{"type": "local", "path": "plugin"}],
        enable_file_checkpointing=True,
    )
    request, (init,) = case.request(0), system("init", messages)
    assert "sonnet" in request["model"] and request["system"][0]["text"] == "-starts with a dash"
    assert sorted(case.tools(0)) == ["Bash", "Read"] and "PROJECT RULES" not in case.sent(0)
    assert request["thinking"] == {"type": "adaptive", "display": "summarized"}
    assert (request["output_config"]["effort"], request["output_config"]["task_budget"]["total"]) == ("low", 50_000)
    assert (init["permissionMode"], init["skills"]) == ("plan", ["plugin:lint"])


async def test_the_preset_prompt_with_more_text_and_chosen_skills() -> None:
    case = Case(say("Done."))
    for name in ["wanted", "unwanted"]:
        case.write(f".claude/skills/{name}/SKILL.md", f"---\ndescription: The {name} one\n---\nWork.")
    await case.run(system_prompt={"type": "preset", "preset": "claude_code", "append": "APPENDED"}, skills=["wanted"])
    body = json.dumps(case.request(0))
    assert case.request(0)["system"][0]["text"] != "APPENDED" and "APPENDED" in body
    assert "The wanted one" in body and "The unwanted one" not in body


async def test_partial_messages_spell_the_reply() -> None:
    messages = await Case(say("A reply in several pieces.")).run(include_partial_messages=True)
    deltas = [message.event.get("delta", {}).get("text", "") for message in of_type(StreamEvent, messages)]
    assert "".join(deltas) == "A reply in several pieces."


async def test_structured_output() -> None:
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    case = Case(call("StructuredOutput", n="three"), call("StructuredOutput", n=3))
    messages = await case.run(output_format={"type": "json_schema", "schema": schema})
    assert result_of(messages).structured_output == {"n": 3}


async def test_a_retry_is_reported() -> None:
    messages = await Case({"error": 529}, say("Done.")).run()
    assert [retry["error"] for retry in system("api_retry", messages)] == ["overloaded"]


async def test_failures_are_raised_by_type() -> None:
    with pytest.raises(ResultError, match="As scripted"):
        await Case({"error": 400}).run()
    with pytest.raises(ResultError) as raised:
        await Case(bash("echo one")).run(max_turns=1)
    assert raised.value.subtype == "error_max_turns"
    with pytest.raises(ResultError, match="no-such-session"):
        await Case().run(resume="no-such-session")


async def test_a_subagent_from_the_options() -> None:
    job = call("Agent", description="A job", prompt="THE JOB", subagent_type="critic", run_in_background=True)
    its_own = [step | {"when": "THE JOB"} for step in [bash("echo hi"), say("Its report.")]]
    case = Case(job, say("Waiting."), say("Done."), *its_own)
    critic = AgentDefinition(description="Finds fault", prompt="Find fault. " * 30_000, tools=["Bash"], model="haiku")
    messages = await case.run(agents={"critic": critic}, forward_subagent_text=True)
    (started,), (ended,) = of_type(TaskStartedMessage, messages), of_type(TaskNotificationMessage, messages)
    assert (ended.task_id, ended.status) == (started.task_id, "completed")
    assert of_type(TaskProgressMessage, messages)[0].last_tool_name == "Bash"
    its_last = [m for m in of_type(AssistantMessage, messages) if m.parent_tool_use_id == started.tool_use_id][-1]
    assert its_last.content[0].text == "Its report." and "haiku" in its_last.model
    assert not result_of(messages).is_error


async def test_compact_and_clear() -> None:
    case = Case(say("A long answer. " * 2000), say("Short."), say("<summary>THE SUMMARY</summary>"))
    async with case.client() as client:
        old = result_of(await turn(client, "First")).session_id
        await turn(client, "Second")
        (boundary,) = system("compact_boundary", await turn(client, "/compact"))
        assert boundary["compact_metadata"]["trigger"] == "manual"
        cleared = await turn(client, "/clear")
        assert of_type(ConversationResetMessage, cleared)[0].new_conversation_id == result_of(cleared).session_id != old


async def test_a_result_larger_than_the_sdks_buffer() -> None:
    case = Case(call("Read", file_path="big.pdf"), say("Done."))
    case.write("big.pdf", f"%PDF-1.4\n1 0 obj << /Type /Page >> endobj\n%{'x' * (2 << 20)}\n%%EOF\n")
    assert result_of(await case.run()).result == "Done."
    assert len(case.sent(1)) > 2 << 20
