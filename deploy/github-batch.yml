# Runs a batch in four shards. Copy this to .github/workflows/, and set in the repository:
#   the secret ANTHROPIC_API_KEY
#   the variables AGENT_GIT_URL and AGENT_GIT_REV: where the agent's source is, and which commit of it to build
# "Re-run failed jobs" skips the tasks that are finished and resumes the others.
name: Batch

on:
  workflow_dispatch:
    inputs:
      tasks:
        description: The tasks file, in this repository
        default: tasks.jsonl
      budget:
        description: The most that all shards spend together, in dollars
        default: "40"

permissions:
  contents: read

env:
  TASKS: ${{ inputs.tasks }}
  BUDGET: ${{ inputs.budget }}

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - run: cargo install --locked --git "$URL" --rev "$REV" --root "$RUNNER_TEMP/agent" agent-cli
        env:
          URL: ${{ vars.AGENT_GIT_URL }}
          REV: ${{ vars.AGENT_GIT_REV }}
      - uses: actions/upload-artifact@v5
        with:
          name: agent
          path: ${{ runner.temp }}/agent/bin

  shard:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 330
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v6
        with:
          name: agent
          path: ${{ runner.temp }}/bin
      - uses: actions/cache/restore@v5
        with:
          path: ${{ runner.temp }}/batch
          key: batch-${{ github.run_id }}-${{ matrix.shard }}-${{ github.run_attempt }}
          restore-keys: batch-${{ github.run_id }}-${{ matrix.shard }}-
      - name: Run this shard
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        # The runner obeys commands that it finds in the log, so the models' words stay out of it.
        run: |
          chmod +x "$RUNNER_TEMP/bin/agent"
          exec "$RUNNER_TEMP/bin/agent" batch --shard="$SHARD" --max-budget-usd="$BUDGET" --out="$RUNNER_TEMP/batch" \
            --sandbox=workspace --timeout=5h -- "$TASKS" >/dev/null
      - uses: actions/cache/save@v5
        if: always()
        with:
          path: ${{ runner.temp }}/batch
          key: batch-${{ github.run_id }}-${{ matrix.shard }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          overwrite: true
          path: |
            ${{ runner.temp }}/batch
            !${{ runner.temp }}/batch/*/sessions
            !${{ runner.temp }}/batch/*/worktrees

  merge:
    needs: [build, shard]
    if: always() && needs.build.result == 'success'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v6
        with:
          name: agent
          path: ${{ runner.temp }}/bin
      - uses: actions/download-artifact@v6
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      - name: Join the results
        run: |
          chmod +x "$RUNNER_TEMP/bin/agent"
          mkdir -p "$RUNNER_TEMP/shards"
          "$RUNNER_TEMP/bin/agent" batch merge --out="$RUNNER_TEMP/results" -- "$TASKS" "$RUNNER_TEMP/shards"
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: results
          overwrite: true
          path: ${{ runner.temp }}/results
