# Runs a batch in four shards. Include this in .gitlab-ci.yml, and set these CI/CD variables:
#   ANTHROPIC_API_KEY, masked
#   AGENT_IMAGE: an image built from deploy/Dockerfile, with your project's tools added
# A retried job skips the tasks that are finished and resumes the others, if its runner can reach the same cache.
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
  script:
    # GitLab keeps only what lies in the checkout, and the sandbox wants the sessions outside it while tasks run.
    - out="${TMPDIR:-/tmp}/batch-$CI_PIPELINE_ID-$CI_NODE_INDEX"
    - rm -rf "$out" && mkdir -p .batch && mv .batch "$out"
    - code=0
    - >-
      agent batch --shard="$CI_NODE_INDEX/$CI_NODE_TOTAL" --max-budget-usd="$BUDGET" --out="$out"
      --sandbox=workspace --timeout=50m -- "$TASKS" >/dev/null || code=$?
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
