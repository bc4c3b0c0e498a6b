# Runs a batch in four shards. Include this in .gitlab-ci.yml, and set these CI/CD variables:
#   ANTHROPIC_API_KEY, masked
#   AGENT_IMAGE: an image built from deploy/Dockerfile, with your project's tools added
# A retried job skips the tasks that are finished and resumes the others, if its runner can reach the same cache.
# If your pipeline has no stage "test", add this beside the include, and the same for batch-results:
#   batch: { stage: YOUR_STAGE }
variables:
  TASKS:
    description: The tasks file, in this repository
    value: tasks.jsonl
    expand: false
  BUDGET:
    description: The most that all shards spend together, in dollars
    value: "40"
    expand: false

batch:
  stage: test
  image: $AGENT_IMAGE
  rules:
    - if: $CI_PIPELINE_SOURCE == "web"
  parallel: 4
  timeout: 1h
  retry:
    max: 2
    exit_codes: 75
  variables:
    # Without this, the runner may report every failure as exit code 1.
    FF_USE_NEW_BASH_EVAL_STRATEGY: "true"
    # Less than the job's timeout, which leaves time to save the cache.
    TIME_LIMIT: 50m
  script:
    # GitLab keeps only what lies in the checkout, and the sandbox wants the sessions outside it while tasks run.
    - out="${TMPDIR:-/tmp}/batch-$CI_PIPELINE_ID-$CI_NODE_INDEX"
    - rm -rf "$out" && mkdir -p .batch && mv .batch "$out"
    - code=0
    - >-
      agent batch --shard="$CI_NODE_INDEX/$CI_NODE_TOTAL" --max-budget-usd="$BUDGET" --out="$out"
      --sandbox=workspace --timeout="$TIME_LIMIT" -- "$TASKS" >/dev/null || code=$?
    # Exit code 3 stands for the time or the budget. A retry has new time, but no new money.
    - >-
      if [ "$code" = 3 ] && grep -qs '"terminal_reason":"batch_timeout"' "$out"/*/results.jsonl; then code=75; fi
    - rm -rf .batch && mv "$out" .batch
    - exit "$code"
  cache:
    key: batch-$CI_PIPELINE_ID-$CI_NODE_INDEX
    when: always
    paths: [.batch]
  artifacts:
    when: always
    paths: [.batch]
    exclude: [.batch/*/sessions/**/*, .batch/*/worktrees/**/*]

batch-results:
  stage: test
  image: $AGENT_IMAGE
  rules:
    - if: $CI_PIPELINE_SOURCE == "web"
      when: always
  needs: [batch]
  script:
    - mkdir -p .batch
    - agent batch merge --out=batch-results -- "$TASKS" .batch
  artifacts:
    when: always
    paths: [batch-results]
    reports:
      junit: batch-results/junit.xml
