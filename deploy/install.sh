#!/usr/bin/env bash
# Installs the agent for action.yml: the release of this source if there is one, and otherwise a build of it.
# Usage: install.sh PREFIX REPOSITORY_URL REF
set -euo pipefail
prefix=$1 repository=$2 ref=$3
if [[ -x "$prefix/bin/agent" ]]; then exit; fi

# In the action's own folder, the checkout's toolchain, git and cargo settings do not apply.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
tag=v$version
case "$(uname -s)" in
  Darwin) system=apple-darwin ;;
  *) system=unknown-linux-musl ;;
esac
archive=agent-$version-$(uname -m | sed s/arm64/aarch64/)-$system.tar.gz
downloads=$(mktemp -d)
trap 'rm -rf "$downloads"' EXIT

# Later commits carry the same version, so a release counts only if its tag is at the ref that the caller pinned.
is_tagged() {
  [[ "$ref" == "$tag" ]] && return
  [[ -n "$ref" ]] || return
  GIT_TERMINAL_PROMPT=0 git ls-remote -- "$repository" "refs/tags/$tag" "refs/tags/$tag^{}" | cut -f1 | grep -Fx -- "$ref" >/dev/null
}

# Returns 1 if the release has no such file. Any other failure ends the installation.
download() {
  local status
  status=$(curl --silent --show-error --location --retry 3 --connect-timeout 30 --max-time 600 \
    --write-out '%{http_code}' --output "$downloads/$1" "$repository/releases/download/$tag/$1") || exit
  case "$status" in
    200) ;;
    404) return 1 ;;
    *) echo "Downloading $1 of $tag failed with status $status." >&2 && exit 1 ;;
  esac
}

if is_tagged && download SHA256SUMS && download "$archive"; then
  cd "$downloads"
  if ! awk -v name="$archive" '$2 == name' SHA256SUMS | shasum --algorithm 256 --check --status; then
    echo "$archive does not match its sum in SHA256SUMS, so it was not installed." >&2
    exit 1
  fi
  mkdir -p "$prefix"
  tar -xzf "$archive" -C "$prefix" --strip-components=1
  echo "Installed $archive."
else
  echo "No release was found for this ref and platform, so the agent is built from source. That takes minutes."
  cargo install --locked --path crates/cli --root "$prefix" --profile quick
fi
