"""Checks recorded requests against an official package's types, sends them with it, and checks each event that comes.

Usage: peer.py messages|chat|responses BASE_URL REQUESTS_FILE
"""

import collections.abc
import json
import sys
import types
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

import pydantic
from typing_extensions import get_type_hints, is_typeddict


def fault(value: Any, wanted: Any, path: str) -> str | None:
    """Why `value` is not of a request type. Pydantic would skip unknown fields, and lists that are typed `Iterable`."""
    origin, arguments = get_origin(wanted), get_args(wanted)
    if origin in (Required, NotRequired, Annotated):
        return fault(value, arguments[0], path)
    if hasattr(wanted, "__value__"):
        return fault(value, wanted.__value__, path)
    if origin in (Union, types.UnionType):
        faults = [fault(value, choice, path) for choice in arguments]
        return None if None in faults else max(map(str, faults), key=lambda found: found.split(":")[0].count("/"))
    if is_typeddict(wanted) and isinstance(value, dict):
        return fields_fault(value, get_type_hints(wanted, include_extras=True), path)
    if origin is Literal:
        fits = any(type(value) is type(choice) and value == choice for choice in arguments)
    elif origin is dict:
        fits = isinstance(value, dict)
    elif isinstance(value, list) and arguments and (origin is list or is_list_type(origin)):
        return next(filter(None, (fault(item, arguments[0], f"{path}/{n}") for n, item in enumerate(value))), None)
    else:
        fits = wanted is object or type(value) is wanted or (wanted is float and type(value) is int)
    return None if fits else f"{path}: {json.dumps(value)[:80]} is not {str(wanted)[:80]}"


def is_list_type(origin: Any) -> bool:
    return origin in (collections.abc.Iterable, collections.abc.Sequence) or "SequenceNotStr" in str(origin)


def fields_fault(value: dict[str, Any], fields: dict[str, Any], path: str) -> str | None:
    missing = [name for name, wanted in fields.items() if get_origin(wanted) is Required and name not in value]
    if wrong := missing or [name for name in value if name not in fields]:
        return f"{path}: {wrong} {'missing' if missing else 'unknown'}"
    return next(filter(None, (fault(field, fields[name], f"{path}/{name}") for name, field in value.items())), None)


def load(api: str, url: str) -> tuple[Any, Any, Any]:
    """The package's method, its request type and its event type."""
    if api == "messages":
        import anthropic
        from anthropic.types import beta

        messages = anthropic.Anthropic(api_key="dummy", base_url=url, max_retries=0).beta.messages
        return messages, beta.message_create_params.MessageCreateParamsStreaming, beta.BetaRawMessageStreamEvent

    import openai
    from openai.types import chat, responses

    client = openai.OpenAI(api_key="dummy", base_url=f"{url}/v1", max_retries=0)
    if api == "chat":
        request = chat.completion_create_params.CompletionCreateParamsStreaming
        return client.chat.completions, request, chat.ChatCompletionChunk
    request = responses.response_create_params.ResponseCreateParamsStreaming
    return client.responses, request, responses.ResponseStreamEvent


def main(api: str, url: str, file: str) -> None:
    resource, request_type, event_type = load(api, url)
    events, requests, checked = pydantic.TypeAdapter(event_type), json.loads(Path(file).read_text()), 0
    for request in requests:
        body = request["body"]
        if found := fault(body, request_type, "request"):
            sys.exit(found)
        # A checker that passes everything would show nothing.
        history = "input" if api == "responses" else "messages"
        if not fault(body | {history: [*body[history][:-1], body[history][-1] | {"odd": 1}]}, request_type, "request"):
            sys.exit("an unknown field went unnoticed")

        headers = {"anthropic-beta": request["betas"]} if request["betas"] else {}
        with resource.with_streaming_response.create(**body, extra_headers=headers) as response:
            lines = [line.removeprefix("data: ") for line in response.iter_lines() if line.startswith("data: {")]
        for line in lines:
            event = json.loads(line)
            # The packages handle these before they parse an event, and have no type for them.
            if event.get("type") != "ping" and "error" not in event:
                events.validate_json(line, strict=True)
                checked += 1
    if checked < len(requests):
        sys.exit("the replies held no events")
    print(f"{api}: {len(requests)} requests and {checked} events have the package's types")


if __name__ == "__main__":
    main(*sys.argv[1:])
