# Evals on GitLab: `include` this file in .gitlab-ci.yml.
# For the weekly run, add a pipeline schedule on the default branch with the variable CASEWATCH_WEEKLY set to 1.

.evals:
  image: python:3.13
  needs: []
  variables:
    CASEWATCH_ROOT: "."
    GIT_DEPTH: "0" # the base has to be in the clone
  resource_group: evals-$CI_COMMIT_REF_SLUG # in turn, so that an older cache is not saved over the weekly run's
  cache:
    key: evals-$CI_COMMIT_REF_SLUG
    fallback_keys: [evals-$CI_DEFAULT_BRANCH]
    when: always
    paths:
      - $CASEWATCH_ROOT/.casewatch/cache
      - $CASEWATCH_ROOT/reports/history.duckdb
  before_script:
    - cd "$CASEWATCH_ROOT"
    - command -v uv || pip install --quiet uv
    - sh ci/casewatch.sh --version
    - . ci/evals-prepare.sh
  artifacts:
    when: always
    expire_in: 90 days
    paths:
      - $CASEWATCH_ROOT/reports/latest
      - $CASEWATCH_ROOT/reports/history.duckdb
    reports:
      junit: $CASEWATCH_ROOT/reports/latest/junit.xml

evals:
  extends: .evals
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - |
      set --
      # The label names a commit, so a push voids it.
      label=evals-approved:${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}
      if [ "$CI_PIPELINE_SOURCE" = merge_request_event ]; then
        set -- --base "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
        case ",${CI_MERGE_REQUEST_LABELS:-}," in *",$label,"*) set -- "$@" --approved ;; esac
      fi
      code=0
      sh ci/casewatch.sh run "$@" || code=$?
      if [ "$code" = 2 ]; then echo "To approve this, add the label $label and start a new pipeline."; fi
      exit "$code"

evals-weekly:
  extends: .evals
  rules:
    - if: $CASEWATCH_WEEKLY && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - sh ci/casewatch.sh run --fresh ${CASEWATCH_NOTIFY:+--notify "$CASEWATCH_NOTIFY"}
