# Evals. The first use installs casewatch in .casewatch/, which git ignores.
# make turns every failure into exit code 2; where the code matters, call `sh ci/casewatch.sh` itself.

casewatch_cli := sh ci/casewatch.sh
# make, and then the shell, would each take a dollar sign or a backtick for their own.
casewatch_unsafe = $(findstring $$,$(value ARGS))$(findstring `,$(value ARGS))
casewatch_refusal = ARGS cannot carry $$ or ` intact; use `$(casewatch_cli) COMMAND ...`, with the text in single quotes
casewatch_args = $(if $(filter command line,$(origin ARGS)),$(if $(casewatch_unsafe),$(error $(casewatch_refusal)),$(ARGS)))
casewatch_grader = $${GRADER_MODEL:+--grader-model "$$GRADER_MODEL"} $${GRADER_URL:+--grader-url "$$GRADER_URL"}

.PHONY: evals
evals: ## Run the cases and judge the gate (GRADER_MODEL=, GRADER_URL=, ARGS=)
	@$(casewatch_cli) run $(casewatch_grader) $(casewatch_args)

.PHONY: weekly
weekly: ## Ask everything again and say what drifted (NOTIFY= takes a webhook's URL)
	@$(casewatch_cli) run --fresh $${NOTIFY:+--notify "$$NOTIFY"} $(casewatch_grader) $(casewatch_args)

.PHONY: case
case: ## Turn an incident into a case, and run it
	@$(casewatch_cli) add $(casewatch_args)

.PHONY: report
report: ## Show the last run again
	@$(casewatch_cli) report $(casewatch_args)

.PHONY: accept
accept: ## Make the last complete run the baseline
	@$(casewatch_cli) accept $(casewatch_args)

.PHONY: ratchet
ratchet: ## Propose a higher threshold (ARGS=--apply sets it)
	@$(casewatch_cli) ratchet $(casewatch_args)

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# casewatch's own targets, which `init` leaves out.
include dev.mk
