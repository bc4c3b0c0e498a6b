#!/bin/sh
# The client that the conformance suite runs, with its server's URL as the argument.
exec "$AGENT" -p "Use the tools." --allowedTools mcp__suite \
  --mcp-config "{\"mcpServers\": {\"suite\": {\"type\": \"http\", \"url\": \"$1\", \"required\": true}}}"
