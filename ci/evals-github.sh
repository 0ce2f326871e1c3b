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
tee_log() { tee >(cat >&2); } # /dev/stderr cannot be opened everywhere

# Left to itself, gh asks github.com, and reads the token for an Enterprise Server from a variable of its own.
with_host() { GH_HOST=${GITHUB_SERVER_URL#*://} GH_ENTERPRISE_TOKEN=${GH_TOKEN:-} command "$@"; }
gh() { with_host gh "$@"; }

list_runs() {
  local workflow=${GITHUB_WORKFLOW_REF%%@*}
  workflow=${workflow##*/}
  gh api --paginate "$api/actions/workflows/${workflow/-weekly./.}/runs?$1" # the weekly job looks at the other's
}

# The commit that this change would be merged into; nothing where the run is not of a change.
find_base() {
  case $GITHUB_EVENT_NAME in
    pull_request) git rev-parse 'HEAD^1' ;; # the checkout is the merge; the event's base.sha can be older
    merge_group) event .merge_group.base_sha ;;
  esac
}

# Fetch the last weekly run's history. Its id also goes into the cache's key, so that no answer that was cached before
# that run can stand in for the one that it got. Until the id is known, the key is one that matches nothing.
step_history() {
  output generation "unknown$GITHUB_RUN_ID"
  # A pull request's own cache hides the default branch's newer ones. One that cannot make calls needs those.
  if has_no_secrets; then output scope "on$(find_base)-"; fi
  local newest id run expired
  # Any run can upload an artifact of this name, and a fork can name its branch as it likes.
  newest=$(gh api --paginate "$api/actions/artifacts?name=$name-history&per_page=100" |
    jq -rs --arg branch "$(event .repository.default_branch)" '
      [.[].artifacts[] | select(.workflow_run.head_branch == $branch
        and .workflow_run.head_repository_id == .workflow_run.repository_id)]
      | max_by(.created_at) // empty | "\(.id) \(.workflow_run.id) \(.expired)"')
  read -r id run expired <<<"$newest"
  output generation "${id:-first}"
  if [ "$expired" = false ]; then
    gh run download "$run" --repo "$GITHUB_REPOSITORY" --name "$name-history" --dir reports
  elif [ -n "$id" ] || { is_weekly && [ "$GITHUB_RUN_NUMBER" != 1 ]; }; then # in time, GitHub stops listing it
    local lost="The artifact $name-history has expired or is gone, so the history starts again."
    lost+=" Artifacts must be kept for longer than the time between two weekly runs."
    echo "::warning::$lost"
    printf '> %s\n\n' "$lost" >>"$GITHUB_STEP_SUMMARY"
  fi
}

is_weekly() { [ "$GITHUB_EVENT_NAME" = schedule ] || [ "$GITHUB_EVENT_NAME" = workflow_dispatch ]; }

# Add the base commit's own run to the history, so that what passed there is protected whatever the baseline says.
step_base() {
  local base runs run folder deadline=$((SECONDS + 600))
  base=${1:-$(find_base)}
  [ -n "$base" ] || return 0
  if [ -n "$(git lfs ls-files --name-only "$base" 2>/dev/null)" ]; then # the checkout has only the change's files
    with_host git -c 'credential.helper=!gh auth git-credential' lfs fetch origin "$base" || true
  fi
  while true; do
    # Only these events run exactly that commit's code in this repository. A fork's pull request can claim any commit.
    runs=$(list_runs "head_sha=$base" | jq -s '[.[].workflow_runs[] | select(.event == "push" or .event == "merge_group")]')
    folder=$(mktemp -d "$RUNNER_TEMP/base.XXXXXX")
    for run in $(jq -r '.[].id' <<<"$runs"); do
      gh run download "$run" --repo "$GITHUB_REPOSITORY" --name "$name-report" --dir "$folder/$run" || true
    done
    if compgen -G "$folder/*/results.json" >/dev/null; then
      sh ci/casewatch.sh history import "$folder"/*/results.json
      return
    fi
    if [ "$SECONDS" -ge "$deadline" ] || ! jq -e 'any(.status == "in_progress" or .status == "pending")' <<<"$runs" >/dev/null; then
      echo "::notice::No results were left for the commit $base, so this run is compared with the baseline."
      return
    fi
    echo "Waiting for the run of the base commit $base."
    sleep 20
  done
}

# The label approves the commit that it was put on, and no other. The record of that is the run that the label
# started, which run-name marks; so a push voids it even where the token may not take the label off.
step_approval() {
  local number pull head labelled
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
    labelled=$(list_runs "event=pull_request&head_sha=$head" |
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

# Failed cases are for the merge to judge. Errors fail this job, so that "Re-run failed jobs" asks for them again.
step_shard() {
  local code=0
  bash ci/evals-github.sh judge run --shard "$CASEWATCH_SHARD" || code=$?
  [ "$code" -le 2 ] || exit "$code"
  jq -e 'all(.suites[]; .errors == 0)' reports/latest/results.json >/dev/null || exit 3
}

# casewatch's own summary says how to accept a loss. The label is the job's to explain.
advise() {
  if [ "$1" = 2 ] && [ -n "$(find_base)" ]; then
    printf '\n%s\n' "To approve this, a maintainer puts the label \`$label\` on the pull request. A push voids it." |
      tee_log
  elif [ "$1" = 2 ]; then
    printf '\n%s\n' "There is no pull request to approve here. Fix the loss, or accept it in a pull request." | tee_log
  elif [ "$1" = 3 ] && has_no_secrets; then
    local number
    number=$(event .number)
    {
      printf '\n%s\n\n' "**Runs for forks and Dependabot get no secrets**, so a call that needs one fails unless it is cached. Not run:"
      sh ci/casewatch.sh run --dry-run 2>&1 | sed -n '1,20s/^/    /p' || true
      printf '\n%s\n\n' "A maintainer who has read the change can run it with the secrets, from a branch here:"
      echo "    git fetch origin pull/$number/head && git push origin $(event .pull_request.head.sha):refs/heads/evals/pr-$number"
      echo "    gh pr create --head evals/pr-$number --title 'Run #$number with secrets' --body ''"
    } | tee_log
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

# Only a baseline gets a loss confirmed by further trials. A difference from the last run may be noise.
lost_to_drift() {
  jq -e 'any(.suites[] | select(.comparison.binding) | .cases[];
    .change == "newly_failing" and .drift != "own_change" and (.draft | not))' \
    reports/latest/results.json >/dev/null
}

# One issue is open for as long as the weekly run is red, or has lost a case to drift.
step_issue() {
  local number
  [ "$GITHUB_REF_NAME" = "$(event .repository.default_branch)" ] || return 0
  # If the issue cannot be opened the job fails, since drift that the gate allows would otherwise go unseen.
  number=$(gh api --paginate "$api/issues?state=open&creator=github-actions%5Bbot%5D&per_page=100" | ours number) || true
  if [ "$CASEWATCH_OUTCOME" = success ] && ! lost_to_drift; then
    [ -n "$number" ] || return 0
    gh api --silent --method POST "$api/issues/$number/comments" --raw-field "body=Green again: $run_url"
    gh api --silent --method PATCH "$api/issues/$number" --raw-field state=closed
  elif [ -n "$number" ]; then
    body | gh api --silent --method PATCH "$api/issues/$number" --field body=@-
    gh api --silent --method POST "$api/issues/$number/comments" --raw-field "body=Not fixed yet: $run_url"
  else
    body | gh api --silent --method POST "$api/issues" --raw-field "title=The weekly run of $name needs a look" --field body=@-
  fi
}

"step_$1" "${@:2}"
