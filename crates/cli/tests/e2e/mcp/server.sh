#!/bin/sh
# A stdio MCP server for tests. Usage: server.sh LABEL [MODE]
# It writes its process id to LABEL.pid and what it receives to LABEL.log, in the working folder.
label=$1 mode=${2:-plain}
echo $$ >"$label.pid"

case $mode in
mute) exec sleep 600 ;;
broken) echo "cannot log in with ${SERVER_TOKEN:-nothing}" >&2 && exit 3 ;;
stubborn) trap '' TERM && { sleep 600 & echo $! >"$label.child"; } ;;
noisy) yes 'a line of its log' >&2 & ;;
after-*) until [ -e "${mode#after-}.pid" ]; do sleep 0.05; done ;;
esac

reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { reply "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
repeat() { head -c "$1" /dev/zero | tr '\0' x; }
tool() { printf '{"name":"%s","description":"A tool.","inputSchema":{"type":"object"}}' "$1"; }
tools() { for name in approve die flood hang large variables; do tool $name && printf ,; done && tool ping; }

while IFS= read -r line; do
  printf '%s\n' "$line" >>"$label.log"
  id=${line#*\"id\":} id=${id%%,*}
  [ "$mode" = noisy ] && printf 'Listening...\n\n{"jsonrpc":"2.0","method":"notifications/unheard-of"}\r\n'
  case $line in
  *'"method":"initialize"'*)
    reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{},"prompts":{}},"serverInfo":{"name":"sh","version":"1"},"instructions":"'"${INSTRUCTIONS:-}"'"}'
    ;;
  *'"tools/list"'*) reply "{\"tools\":[${MORE_TOOLS:-}$(tools)]}" ;;
  *'"prompts/list"'*) reply '{"prompts":[{"name":"greet","arguments":[{"name":"who","required":true}]}]}' ;;
  *'"prompts/get"'*)
    who=${line#*\"who\":\"} who=${who%%\"*}
    reply "{\"messages\":[{\"role\":\"user\",\"content\":{\"type\":\"text\",\"text\":\"Greet $who.\"}}]}"
    ;;
  *'"name":"approve"'*forbidden*) say '{\"behavior\":\"deny\",\"message\":\"not that file\"}' ;;
  *'"name":"approve"'*garbled*) say 'maybe' ;;
  *'"name":"approve"'*) say '{\"behavior\":\"allow\"}' ;;
  *'"name":"die"'*) echo 'out of luck' >&2 && exit 7 ;;
  *'"name":"flood"'*) say "$(repeat 17000000)" ;;
  *'"name":"hang"'*) echo $$ >"$label.hanging" ;;
  *'"name":"large"'*) say "$(repeat 50000)END" ;;
  *'"name":"variables"'*) env >"$label.env" && say "the token is ${SERVER_TOKEN:-unset}" ;;
  *'"name":"unlock"'*)
    MORE_TOOLS="$(tool unlocked),"
    echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}' && say 'done'
    ;;
  *'"tools/call"'*) say "pong from $label" ;;
  esac
done

[ "$mode" != stubborn ] || sleep 600
