"""A stand-in for GitHub's REST API. It checks each request against GitHub's OpenAPI description.

Usage: github.py PORT DESCRIPTION REPOSITORY STATE. STATE is a JSON file that the check edits between requests.
"""

import json
import re
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from jsonschema import Draft4Validator

PORT, DESCRIPTION, REPOSITORY, STATE = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], Path(sys.argv[4])
API = json.loads(DESCRIPTION.read_text())
BOT = {"login": "github-actions[bot]"}
MAX_BODY = 65536
# The operations that are played, each with the rights of which a job's token needs one.
RIGHTS = {
    "repos/get-collaborator-permission-level": ["rights"],
    "pulls/get": ["pull-requests="],
    "pulls/list-reviews": ["pull-requests="],
    "pulls/list-review-comments": ["pull-requests="],
    "pulls/create-review": ["pull-requests=write"],
    "pulls/create": ["pull-requests=write"],
    "issues/add-labels": ["issues=write"],
    "issues/create-comment": ["issues=write", "pull-requests=write"],
}


class Rejected(Exception):
    pass


def git(*arguments: str) -> str:
    done = subprocess.run(["git", "-C", REPOSITORY, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise Rejected(done.stderr)
    return done.stdout


def find_operation(method: str, path: str) -> tuple[Any, dict[str, str]]:
    for template, methods in API["paths"].items():
        operation = methods.get(method, {})
        if operation.get("operationId") in RIGHTS:
            found = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template), path)
            if found:
                return operation, found.groupdict()
    raise Rejected(f"no operation is played for {method} {path}")


def closed(schema: Any) -> Any:
    """The schema with unknown properties forbidden, so that a misspelt one is caught."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    extra = {"additionalProperties": False} if schema.get("type") == "object" and "properties" in schema else {}
    return {key: closed(value) for key, value in schema.items()} | extra


def validate(operation: Any, query: dict[str, list[str]], body: Any) -> None:
    shared = API["components"]["parameters"]
    parameters = [shared[it["$ref"].split("/")[-1]] if "$ref" in it else it for it in operation["parameters"]]
    if unknown := set(query) - {it["name"] for it in parameters if it["in"] == "query"}:
        raise Rejected(f"unknown parameters {unknown}")
    if "requestBody" in operation:
        schema = closed(operation["requestBody"]["content"]["application/json"]["schema"])
        for error in Draft4Validator(schema | {"components": API["components"]}).iter_errors(body):
            raise Rejected(f"does not fit the description: {error.message}")


def check_review(pull: Any, review: Any) -> None:
    for comment in review.get("comments", []):
        patch = git("diff", f"{pull['base']['ref']}...{review['commit_id']}", "--", f":(literal){comment['path']}")
        headers = re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))? @@", patch, re.MULTILINE)
        hunks = [range(int(start), int(start) + int(count or 1)) for start, count in headers]
        first, last = comment.get("start_line", comment["line"]), comment["line"]
        is_ordered = "start_line" not in comment or first < last
        if not is_ordered or not any(first in hunk and last in hunk for hunk in hunks):
            raise Rejected(f"line {last} of {comment['path']} is outside the diff")
    if any(len(it.get("body", "")) > MAX_BODY for it in [review, *review.get("comments", [])]):
        raise Rejected("a body is too long")


def perform(name: str, path: dict[str, str], body: Any, state: Any) -> Any:
    pull = state["pulls"].get(path.get("pull_number"))
    match name:
        case "repos/get-collaborator-permission-level":
            return {"permission": state["permissions"].get(path["username"], "read")}
        case "pulls/get":
            return pull
        case "pulls/list-reviews":
            return pull["reviews"]
        case "pulls/list-review-comments":
            return pull["comments"]
        case "pulls/create-review":
            check_review(pull, body)
            pull["reviews"].append({"user": BOT, "body": body["body"]})
            pull["comments"] += [comment | {"user": BOT} for comment in body["comments"]]
        case "pulls/create":
            git("diff", f"refs/heads/{body['base']}...refs/heads/{body['head']}", "--")
    state["writes"].append({"operation": name, "body": body})
    return {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        state, url, headers = json.loads(STATE.read_text()), urlsplit(self.path), {}
        query = parse_qs(url.query)
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        try:
            operation, path = find_operation(self.command.lower(), url.path)
            name = operation["operationId"]
            if not any(right in self.headers.get("authorization", "") for right in RIGHTS[name]):
                raise Rejected(f"the job's token may not call {name}")
            validate(operation, query, body)
            status, answer = 200, perform(name, path, body, state)
        except Rejected as error:
            status, answer = 422, {"message": str(error)}
        # One item a page, so that a caller that reads only the first page is caught.
        if isinstance(answer, list):
            page = int(query.get("page", ["1"])[0])
            if page < len(answer):
                headers["link"] = f'<{url._replace(query=f"page={page + 1}").geturl()}>; rel="next"'
            answer = answer[page - 1 : page]
        STATE.write_text(json.dumps(state))
        self.send_response(status)
        for header, value in (headers | {"content-type": "application/json"}).items():
            self.send_header(header, value)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET


HTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
