"""botocore as a peer. It prints what it works out as JSON, and judges nothing.

peer.py sign FILE   the Authorization header that botocore gives the request in FILE
peer.py invoke URL  the events and the failure of one streamed reply from URL
"""

import json
import sys
from pathlib import Path

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.eventstream import ParserError
from botocore.exceptions import EventStreamError


def sign(file: str) -> str:
    sent = json.loads(Path(file).read_text(encoding="utf-8"))
    request = AWSRequest("POST", sent["url"], sent["headers"], sent["body"].encode())
    request.context["timestamp"] = sent["headers"]["x-amz-date"]
    session = botocore.session.get_session()
    keys = session.get_credentials()
    signer = SigV4Auth(keys, "bedrock", session.get_config_variable("region"))
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    headers = signer.signed_headers(signer.headers_to_sign(request))
    return f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, SignedHeaders={headers}, Signature={signature}"


def invoke(url: str) -> dict[str, object]:
    client = botocore.session.get_session().create_client("bedrock-runtime", endpoint_url=url)
    body = {
        "anthropic_version": "bedrock-2023-05-31",
        "max_tokens": 99,
        "messages": [{"role": "user", "content": "Hi"}],
    }
    reply = client.invoke_model_with_response_stream(modelId="global.anthropic.claude-opus-5-6", body=json.dumps(body))
    events, failure = [], None
    try:
        for frame in reply["body"]:
            events.append(json.loads(frame["chunk"]["bytes"]))
    except EventStreamError as error:
        failure = error.response["Error"]["Code"]
    except ParserError as error:
        failure = type(error).__name__
    return {"events": events, "failure": failure}


if __name__ == "__main__":
    _, job, argument = sys.argv
    print(json.dumps(sign(argument) if job == "sign" else invoke(argument)))
