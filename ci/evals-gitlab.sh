#!/usr/bin/env bash
# The steps of the GitLab jobs: `bash ci/evals-gitlab.sh STEP`, from the project's root.
set -euo pipefail

api=$CI_API_V4_URL/projects/${CI_MERGE_REQUEST_PROJECT_ID:-$CI_PROJECT_ID}
commit=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}
label=evals-approved:$commit # it names a commit, so a push voids it

# The token is a parameter, since curl would send a header on to the storage that GitLab redirects to.
get() {
  curl --fail --silent --location --retry 2 --connect-timeout 20 --get --data-urlencode "job_token=$CI_JOB_TOKEN" "$@"
}

# Add the runs of branch $1 to the history. They come as an artifact, since other branches do not get a protected
# branch's cache. GitLab takes it from that branch's own pipelines, which a merge request or a fork cannot write to.
import_history() {
  local folder job branch
  folder=$(mktemp -d)
  branch=$(python3 -I -c 'import sys, urllib.parse; print(urllib.parse.quote(sys.argv[1], safe=""))' "$1")
  for job in "$CASEWATCH_JOB" "$CASEWATCH_JOB-weekly"; do # the branch's last green pipeline has one of them
    if get "$api/jobs/artifacts/$branch/download" --data-urlencode "job=$job" --output "$folder/artifacts.zip" &&
      python3 -I -m zipfile -e "$folder/artifacts.zip" "$folder" &&
      sh ci/casewatch.sh history import "$folder/$CASEWATCH_ROOT/reports/history.duckdb"; then
      rm -rf "$folder"
      return
    fi
  done
  rm -rf "$folder"
  echo "No results of $1 could be fetched; going on without them."
}

# A branch's pipeline is not told of its merge request. Prints the target branch, then the labels.
find_merge_request() {
  get "$api/merge_requests" --data state=opened --data-urlencode "source_branch=$CI_COMMIT_BRANCH" | python3 -I -c '
import json, sys
for request in json.load(sys.stdin):
    if request["source_project_id"] == request["target_project_id"]:
        print(request["target_branch"], ",".join(request["labels"]))
        break' 2>/dev/null
}

step_judge() {
  local code=0 target='' labels='' base='' found='' arguments=(run)
  local approve="add the label $label to the merge request"
  if [ "$CI_PIPELINE_SOURCE" = merge_request_event ]; then
    target=$CI_MERGE_REQUEST_TARGET_BRANCH_NAME labels=${CI_MERGE_REQUEST_LABELS:-}
    base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
  elif [ "$CI_COMMIT_BRANCH" != "$CI_DEFAULT_BRANCH" ]; then
    found=$(find_merge_request) || approve="set the project's CI/CD variable CASEWATCH_APPROVED to $commit"
    read -r target labels <<<"$found"
    # The merge request may be opened later, and this pipeline will then decide on it.
    if [ "${CI_COMMIT_REF_PROTECTED:-}" != true ]; then target=${target:-$CI_DEFAULT_BRANCH}; fi
    base=${target:+origin/$target}
  fi
  import_history "${target:-$CI_COMMIT_BRANCH}"
  if [ -n "$base" ]; then
    arguments+=(--base "$base")
    if [[ ",$labels," = *",$label,"* || ${CASEWATCH_APPROVED:-} = "$commit" ]]; then arguments+=(--approved); fi
  fi
  sh ci/casewatch.sh "${arguments[@]}" || code=$?
  # casewatch has said how to accept a loss.
  if [ "$code" = 2 ] && [ -n "$base" ]; then echo "To approve this, $approve, and start a new pipeline."; fi
  exit "$code"
}

step_weekly() {
  import_history "$CI_COMMIT_BRANCH" # in case the cache has been lost
  sh ci/casewatch.sh run --fresh ${CASEWATCH_NOTIFY:+--notify "$CASEWATCH_NOTIFY"}
}

"step_$1"
