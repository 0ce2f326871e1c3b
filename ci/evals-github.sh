#!/usr/bin/env bash
# The steps of the GitHub workflows: `bash ci/evals-github.sh STEP`, from the project's root.
set -euo pipefail

name=$CASEWATCH_JOB
api=repos/$GITHUB_REPOSITORY
run_url=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID
label='evals-approved'
marker="<!-- casewatch $name -->"
summary=reports/latest/summary.md

event() { jq -r "$1 // empty" "$GITHUB_EVENT_PATH"; }
output() { echo "$1=$2" >>"$GITHUB_OUTPUT"; }

# Fetch the last weekly run's history. Its id also goes into the cache's key, so that no answer that was cached before
# that run can stand in for the one that it got. Until the id is known, the key is one that matches nothing.
step_history() {
  output generation "unknown$GITHUB_RUN_ID"
  local newest id run
  # Any run can upload an artifact of this name, and a fork can name its branch as it likes.
  newest=$(gh api --paginate "$api/actions/artifacts?name=$name-history&per_page=100" |
    jq -rs --arg branch "$(event .repository.default_branch)" '
      [.[].artifacts[] | select((.expired | not) and .workflow_run.head_branch == $branch
        and .workflow_run.head_repository_id == .workflow_run.repository_id)]
      | max_by(.created_at) // empty | "\(.id) \(.workflow_run.id)"')
  read -r id run <<<"$newest"
  output generation "${id:-first}"
  if [ -n "$id" ]; then
    gh run download "$run" --repo "$GITHUB_REPOSITORY" --name "$name-history" --dir reports
  fi
}

# The label approves the commit that it was put on, and no other. The record of that is the run that the label
# started, which run-name marks; so a push voids it even where the token may not take the label off.
step_approval() {
  local number pull head workflow labelled
  case $GITHUB_EVENT_NAME in
    pull_request) number=$(event .number) ;;
    merge_group) number=$(event .merge_group.head_ref | sed -E 's|.*/pr-([0-9]+)-[0-9a-f]+$|\1|') ;;
    *) return ;;
  esac
  pull=$(gh api "$api/pulls/$number")
  head=$(jq -r --arg name "$label" 'select(any(.labels[]; .name == $name)) | .head.sha' <<<"$pull")
  [ -n "$head" ] || return 0
  [ "$GITHUB_EVENT_NAME" = merge_group ] || [ "$head" = "$(event .pull_request.head.sha)" ] || return 0

  if [ "$(event .action) $(event .label.name)" = "labeled $label" ]; then
    labelled=true
  else
    workflow=${GITHUB_WORKFLOW_REF%%@*}
    labelled=$(gh api --paginate "$api/actions/workflows/${workflow##*/}/runs?event=pull_request&head_sha=$head" |
      jq -s --arg title "$label on #$number" 'any(.[].workflow_runs[]; .display_title == $title)')
  fi
  output approved "$labelled"
  if [ "$labelled" != true ]; then
    echo "::notice::The label $label was put on an earlier commit. To approve this one, put it on again."
    if [ "$(event .action)" = synchronize ]; then
      gh api --silent --method DELETE "$api/issues/$number/labels/$label" || true
    fi
  fi
}

# `judge run ...` or `judge merge ...`: casewatch's exit code is this step's.
step_judge() {
  # shellcheck source=/dev/null
  . ci/evals-prepare.sh
  local code=0 arguments=("$@")
  case $GITHUB_EVENT_NAME in
    pull_request) arguments+=(--base 'HEAD^1') ;; # the checkout is the merge of the change into its base
    merge_group) arguments+=(--base "$(event .merge_group.base_sha)") ;;
  esac
  if [ "${CASEWATCH_APPROVED:-}" = true ]; then arguments+=(--approved); fi
  sh ci/casewatch.sh "${arguments[@]}" || code=$?
  if [ -f "$summary" ]; then
    advise "$code" >>"$summary" || true
    cat "$summary" >>"$GITHUB_STEP_SUMMARY" || true
  fi
  exit "$code"
}

advise() {
  if [ "$1" = 2 ]; then
    printf '\n%s\n' "To approve this, a maintainer puts the label \`$label\` on the pull request. A push voids it."
  elif [ "$1" = 3 ] && has_no_secrets; then
    local number
    number=$(event .number)
    {
      printf '\n%s\n\n' "**Runs for forks and Dependabot get no secrets**, so a call that needs one fails unless it is cached. Not run:"
      sh ci/casewatch.sh run --dry-run 2>&1 | sed -n '1,20s/^/    /p' || true
      printf '\n%s\n\n' "A maintainer who has read the change can run it with the secrets, from a branch here:"
      echo "    git fetch origin pull/$number/head && git push origin $(event .pull_request.head.sha):refs/heads/evals/pr-$number"
      echo "    gh pr create --head evals/pr-$number --title 'Run #$number with secrets' --body ''"
    } | tee /dev/stderr
  fi
}

has_no_secrets() {
  [ "$GITHUB_EVENT_NAME" = pull_request ] &&
    { [ "$(event .pull_request.head.repo.full_name)" != "$GITHUB_REPOSITORY" ] || [ "$GITHUB_ACTOR" = 'dependabot[bot]' ]; }
}

# The body of a comment or an issue. A job that broke early must not leave the last run's green standing.
body() {
  echo "$marker"
  cat "$summary" 2>/dev/null || echo "**ERROR**: the job stopped before casewatch gave a verdict."
  printf '\n[The log, and the whole report as an artifact](%s)\n' "$run_url"
}

# The first comment or issue on stdin that this job wrote; prints its field $1.
ours() {
  jq -rs --arg marker "$marker" --arg field "$1" '
    first(.[][] | select(.user.login == "github-actions[bot]" and (.body // "" | startswith($marker)))) | .[$field]'
}

step_comment() {
  local comments id
  comments=$api/issues/$(event .number)/comments
  id=$(gh api --paginate "$comments?per_page=100" | ours id)
  if [ -n "$id" ]; then
    body | gh api --silent --method PATCH "$api/issues/comments/$id" --field body=@-
  else
    body | gh api --silent --method POST "$comments" --field body=@-
  fi
}

lost_to_drift() {
  jq -e 'any(.suites[].cases[]; .change == "newly_failing" and .drift != "own_change")' \
    reports/latest/results.json >/dev/null
}

# One issue is open for as long as the weekly run is red, or has lost a case to drift.
step_issue() {
  local number
  [ "$GITHUB_REF_NAME" = "$(event .repository.default_branch)" ] || return 0
  number=$(gh api --paginate "$api/issues?state=open&creator=github-actions%5Bbot%5D&per_page=100" | ours number)
  if [ "$CASEWATCH_OUTCOME" = success ] && ! lost_to_drift; then
    [ -n "$number" ] || return 0
    gh api --silent --method POST "$api/issues/$number/comments" --raw-field "body=Green again: $run_url"
    gh api --silent --method PATCH "$api/issues/$number" --raw-field state=closed
  elif [ -n "$number" ]; then
    body | gh api --silent --method PATCH "$api/issues/$number" --field body=@-
    gh api --silent --method POST "$api/issues/$number/comments" --raw-field "body=Not mended yet: $run_url"
  else
    body | gh api --silent --method POST "$api/issues" --raw-field "title=The weekly run of $name needs a look" --field body=@-
  fi
}

"step_$1" "${@:2}"
