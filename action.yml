name: agent
description: Gives a task to a headless coding agent. Pass the provider's key in the step's env.

inputs:
  prompt:
    description: The task
  prompt-file:
    description: A file that holds the task, or more of it. Unlike prompt, it may be over 128 KiB
  sandbox:
    description: workspace, read-only, or empty for none
    default: workspace
  sandbox-allow:
    description: Hosts that sandboxed commands may reach, one a line
  user-namespaces:
    description: With true, lets the sandbox use namespaces on a GitHub-hosted runner, by changing a kernel setting
    default: "true"
  setup:
    description: A shell script that prepares the checkout, such as by installing dependencies. It never gets the key
  attempts:
    description: How many attempts to make, or a model for each, such as haiku,sonnet,opus. It needs until
  until:
    description: Commands that must pass when the model stops, one a line
  protect:
    description: Gitignore patterns for the files that must stay as they are, one a line
  allowed-tools:
    description: Rules that allow calls, one a line
  fail-on-denial:
    description: With true, a denied call fails the step
    default: "false"
  patch:
    description: A file for the run's whole change
  json-schema:
    description: A JSON Schema that the answer must fit, or the path of one
  model:
    description: A model's id, or opus, sonnet, fable or haiku
  max-budget-usd:
    description: The most that the run spends
  max-turns:
    description: The most model calls
  timeout:
    description: The longest that it runs, such as 20m
  args:
    description: Further arguments, one a line and without quotes
  working-directory:
    description: The folder to work in
    default: .
  binary:
    description: An installed agent, by its absolute path or its name on PATH. Without one, the action installs it
  install-only:
    description: With true, puts agent on PATH for later steps and runs no task
    default: "false"

outputs:
  result:
    description: The model's last words, or the structured value
    value: ${{ steps.agent.outputs.result }}
  structured_output:
    description: The value that fits json-schema, as JSON
    value: ${{ steps.agent.outputs.structured_output }}
  is_error:
    description: true or false
    value: ${{ steps.agent.outputs.is_error }}
  terminal_reason:
    description: Why the run ended
    value: ${{ steps.agent.outputs.terminal_reason }}
  error:
    description: What went wrong
    value: ${{ steps.agent.outputs.error }}
  cost:
    description: Dollars
    value: ${{ steps.agent.outputs.cost }}
  turns:
    description: The model calls in the main conversation
    value: ${{ steps.agent.outputs.turns }}
  files_changed:
    description: A JSON list of paths
    value: ${{ steps.agent.outputs.files_changed }}
  session_id:
    description: The session
    value: ${{ steps.agent.outputs.session_id }}
  session_file:
    description: The session's file, for agent report
    value: ${{ steps.agent.outputs.session_file }}

runs:
  using: composite
  steps:
    - name: Install the agent
      if: inputs.binary == ''
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
      # This step inherits the caller's key, and a build runs every dependency's build script. So the installer gets
      # only these variables, and it replaces this shell, whose own variables it could otherwise read in /proc.
      run: | # zizmor: ignore[github-env] The path is the runner's own.
        kept=()
        for name in PATH HOME CARGO_HOME RUSTUP_HOME SSL_CERT_FILE SSL_CERT_DIR \
          HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy; do
          if [[ -n "${!name:-}" ]]; then kept+=("$name=${!name}"); fi
        done
        echo "$RUNNER_TEMP/agent/bin" >>"$GITHUB_PATH"
        exec env -i "${kept[@]}" bash "$GITHUB_ACTION_PATH/deploy/install.sh" \
          "$RUNNER_TEMP/agent" "$GITHUB_SERVER_URL/$ACTION_REPOSITORY" "$ACTION_REF"

    - name: Allow user namespaces
      if: inputs.user-namespaces == 'true' && inputs.sandbox != '' && runner.environment == 'github-hosted'
      shell: bash
      run: |
        setting=kernel.apparmor_restrict_unprivileged_userns
        if [[ "$(sysctl -n "$setting" 2>/dev/null)" == 1 ]]; then
          sudo -n sysctl -q "$setting=0" || echo "User namespaces stay restricted, so the sandbox works without them."
        fi

    - name: Run the agent
      if: inputs.install-only != 'true'
      id: agent
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs reach the script as variables and the agent as whole arguments, so none is ever read as shell text.
      env:
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_PROMPT_FILE: ${{ inputs.prompt-file }}
        INPUT_SANDBOX: ${{ inputs.sandbox }}
        INPUT_SANDBOX_ALLOW: ${{ inputs.sandbox-allow }}
        INPUT_SETUP: ${{ inputs.setup }}
        INPUT_ATTEMPTS: ${{ inputs.attempts }}
        INPUT_UNTIL: ${{ inputs.until }}
        INPUT_PROTECT: ${{ inputs.protect }}
        INPUT_ALLOWED_TOOLS: ${{ inputs.allowed-tools }}
        INPUT_FAIL_ON_DENIAL: ${{ inputs.fail-on-denial }}
        INPUT_PATCH: ${{ inputs.patch }}
        INPUT_JSON_SCHEMA: ${{ inputs.json-schema }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_MAX_BUDGET_USD: ${{ inputs.max-budget-usd }}
        INPUT_MAX_TURNS: ${{ inputs.max-turns }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BINARY: ${{ inputs.binary }}
      run: |
        flags=(--stdin=wait)
        add() { if [[ "$2" =~ [^[:space:]] ]]; then flags+=("$1$2"); fi; }
        add_lines() { while IFS= read -r line; do add "$1" "${line%$'\r'}"; done <<<"$2"; }
        add --sandbox= "$INPUT_SANDBOX"
        add_lines --sandbox-allow= "$INPUT_SANDBOX_ALLOW"
        add --setup= "$INPUT_SETUP"
        add --attempts= "$INPUT_ATTEMPTS"
        add_lines --until= "$INPUT_UNTIL"
        add_lines --protect= "$INPUT_PROTECT"
        add_lines --allowedTools= "$INPUT_ALLOWED_TOOLS"
        case "$INPUT_FAIL_ON_DENIAL" in
          true) flags+=(--fail-on-denial) ;;
          false | "") ;;
          *) echo "fail-on-denial must be true or false" >&2 && exit 2 ;;
        esac
        add --patch= "$INPUT_PATCH"
        add --json-schema= "$INPUT_JSON_SCHEMA"
        add --model= "$INPUT_MODEL"
        add --max-budget-usd= "$INPUT_MAX_BUDGET_USD"
        add --max-turns= "$INPUT_MAX_TURNS"
        add --timeout= "$INPUT_TIMEOUT"
        add_lines "" "$INPUT_ARGS"
        prompt=$INPUT_PROMPT
        if [[ -n "$INPUT_PROMPT_FILE" ]]; then
          prompt+="${prompt:+$'\n'}$(cat -- "$INPUT_PROMPT_FILE")"
        fi
        if [[ "$INPUT_SANDBOX" =~ [^[:space:]] ]]; then
          if unshare --user --map-root-user --mount --net true 2>/dev/null; then kind=with; else kind=without; fi
          echo "The sandbox runs $kind namespaces on this runner."
        fi
        # The runner obeys commands that it finds in the log, so the model's words go to the outputs and the summary alone.
        exec "${INPUT_BINARY:-$RUNNER_TEMP/agent/bin/agent}" "${flags[@]}" <<<"$prompt" >/dev/null
