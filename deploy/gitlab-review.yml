# Reviews each merge request, and shows the findings in its Code Quality report.
# Include this in .gitlab-ci.yml, and set these CI/CD variables:
#   ANTHROPIC_API_KEY, masked, and not protected, since merge requests run on unprotected branches
#   AGENT_IMAGE: an image built from deploy/Dockerfile
# If your pipeline has no stage "test", add this beside the include: agent-review: { stage: YOUR_STAGE }
agent-review:
  stage: test
  image: $AGENT_IMAGE
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  timeout: 30m
  variables:
    GIT_DEPTH: "0"
  script:
    # A merged results pipeline checks out a merge into the target branch, and only it sets the first variable.
    - base="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    - >-
      agent review --base="$base" --format=gitlab --setting-sources=user --max-budget-usd=3 --timeout=20m
      >gl-code-quality-report.json
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality-report.json
