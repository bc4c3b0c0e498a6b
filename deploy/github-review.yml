# Reviews each pull request, forks' too, and posts the new findings as one review.
# Copy this to .github/workflows/, replace each REPLACE_ value, and set the secret ANTHROPIC_API_KEY.
name: Review

# A fork's pull request gets the key only under pull_request_target. That is safe while nothing here runs its code,
# so add no step that installs, builds or tests.
on: # zizmor: ignore[dangerous-triggers]
  pull_request_target:
    types: [opened, reopened, synchronize, ready_for_review]

permissions: {}

concurrency:
  group: agent-review-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  PULL: repos/${{ github.repository }}/pulls/${{ github.event.pull_request.number }}

defaults:
  run:
    shell: bash

jobs:
  # Holds the model's key, and cannot write.
  review:
    if: ${{ !github.event.pull_request.draft }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      pull-requests: read
    outputs:
      artifact: ${{ steps.upload.outputs.artifact-id }}
    steps:
      - uses: REPLACE_OWNER/REPLACE_REPO@REPLACE_COMMIT
        with:
          install-only: true
          sandbox: ""
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
          allow-unsafe-pr-checkout: true
      - name: List the findings that are already posted
        env:
          GH_TOKEN: ${{ github.token }}
        # Only this workflow's own comments count, or an author could silence a finding by posting its fingerprint.
        run: |
          for list in reviews comments; do
            gh api --paginate "$PULL/$list" --jq '.[] | select(.user.login == "github-actions[bot]") | {body}'
          done >"$RUNNER_TEMP/previous.json"
      - name: Review the change
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          BASE: refs/remotes/origin/${{ github.event.pull_request.base.ref }}
        # With --setting-sources=user, the pull request's own settings and instruction files are not read.
        run: |
          agent review --base="$BASE" --previous="$RUNNER_TEMP/previous.json" --format=github \
            --setting-sources=user --max-budget-usd=3 --timeout=20m >"$RUNNER_TEMP/review.json"
      # A review that ran out of money or time still has findings to post.
      - id: upload
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: review-${{ github.run_attempt }}
          path: ${{ runner.temp }}/review.json
          if-no-files-found: ignore

  # Can write, and runs no model.
  post:
    needs: review
    if: ${{ !cancelled() && needs.review.outputs.artifact != '' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.review.outputs.artifact }}
      - name: Post the review, if it has a new finding
        env:
          GH_TOKEN: ${{ github.token }}
        # Whatever the file says, the review is a comment and never an approval.
        run: |
          jq -r .body review.json >>"$GITHUB_STEP_SUMMARY"
          jq 'select(.comments != [] or (.body | startswith("<!-- agent-review:")))
            | {commit_id, event: "COMMENT", body, comments}' review.json >request.json
          if [[ -s request.json ]]; then
            gh api --method POST "$PULL/reviews" --input request.json --silent
          fi
