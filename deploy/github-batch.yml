# Runs a batch in four shards.
# Copy this to .github/workflows/, replace each REPLACE_ value, and set the secret ANTHROPIC_API_KEY.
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
  shard:
    runs-on: ubuntu-24.04
    timeout-minutes: 355
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: REPLACE_OWNER/REPLACE_REPO@REPLACE_COMMIT
        with:
          install-only: true
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ runner.temp }}/batch.enc
          key: batch-${{ github.run_id }}-${{ matrix.shard }}-${{ github.run_attempt }}
          restore-keys: batch-${{ github.run_id }}-${{ matrix.shard }}-
      - name: Decrypt the last try's folder
        id: decrypt
        working-directory: ${{ runner.temp }}
        env:
          PASSPHRASE: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          mkdir batch
          if [[ -f batch.enc ]]; then
            openssl enc -d -aes-256-cbc -pbkdf2 -pass env:PASSPHRASE -in batch.enc | tar -xzf - -C batch
          fi
      - name: Run this shard
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        # The runner obeys commands that it finds in the log, so the models' words stay out of it.
        run: |
          exec agent batch --shard="$SHARD" --max-budget-usd="$BUDGET" --out="$RUNNER_TEMP/batch" \
            --sandbox=workspace --timeout=5h -- "$TASKS" >/dev/null
      # The folder holds the sessions, and any pull request, a fork's too, can restore the default branch's caches.
      - name: Encrypt the folder
        id: encrypt
        if: always() && steps.decrypt.outcome == 'success'
        working-directory: ${{ runner.temp }}
        env:
          PASSPHRASE: ${{ secrets.ANTHROPIC_API_KEY }}
        run: tar -czf - -C batch . | openssl enc -aes-256-cbc -pbkdf2 -pass env:PASSPHRASE -out batch.enc
      - uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        if: always() && steps.encrypt.outcome == 'success'
        with:
          path: ${{ runner.temp }}/batch.enc
          key: batch-${{ github.run_id }}-${{ matrix.shard }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always() && steps.decrypt.outcome == 'success'
        with:
          name: shard-${{ matrix.shard }}
          overwrite: true
          path: |
            ${{ runner.temp }}/batch
            !${{ runner.temp }}/batch/*/sessions
            !${{ runner.temp }}/batch/*/worktrees

  merge:
    needs: shard
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: REPLACE_OWNER/REPLACE_REPO@REPLACE_COMMIT
        with:
          install-only: true
          sandbox: ""
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      - name: Join the results
        run: |
          mkdir -p "$RUNNER_TEMP/shards"
          agent batch merge --out="$RUNNER_TEMP/results" -- "$TASKS" "$RUNNER_TEMP/shards"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always()
        with:
          name: results
          overwrite: true
          path: ${{ runner.temp }}/results
