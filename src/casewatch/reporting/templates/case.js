// One case: its row, and the detail that is built when the row first opens.

const MARKS = { pass: "✓", fail: "✕", error: "!" };
const COMPARING = ["exact", "equals", "fuzzy", "fields"];
const DRIFTS = { system: "system drift", grader: "grader drift", own_change: "own change", unknown: "cause unknown" };

/** Short labels that a row wears, and that the list can be filtered by. */
function labelsOf({ result }) {
  const change = result.change?.replace("_", " ");
  const flaky = (result.flaky || result.drift === "flaky") && "flaky";
  return [...new Set([change, DRIFTS[result.drift], flaky])].filter(Boolean);
}

const reasonsOf = ({ change, why }) => [change.trials, change.difference?.title, ...why].filter(Boolean);

const callText = (call) => `${call.name}(${asText(call.args ?? "")})`;
const actualOf = (result) => result.output || (result.tool_calls ?? []).map(callText).join("\n");
const absent = (result) => h("i", result.output === null ? "no output" : "blank");

/** Whether the output was held against `expected` itself, which is otherwise a reference or the checks in words. */
function wasCompared({ checks, expected, output }) {
  const compares = (check) => check.name === "exact" || asText(check.expected) === asText(expected);
  return Boolean(output) && checks.some((c) => !c.passed && !c.skipped && COMPARING.includes(c.name) && compares(c));
}

const brief = (value) => asText(value).slice(0, 300);
const field = (tag, value) => (value === undefined ? h("i", "absent") : h(tag, JSON.stringify(value)));

/** Expected and actual for a row, cut down to where they differ; null where that cannot be shown. */
function briefDiff(typed) {
  if (!wasCompared(typed)) return null;
  if (isContainer(typed.expected)) {
    const structure = structureOf(typed.output);
    const fields = structure ? fieldDiff(typed.expected, structure).slice(0, 3) : [];
    const side = (tag, at) => fields.map((found) => h("div", `${found[0]}: `, field(tag, found[at])));
    return fields.length ? [side("del", 1), side("ins", 2)] : null;
  }
  const texts = [asText(typed.expected), typed.output];
  let same = 0;
  while (same < texts[0].length && texts[0][same] === texts[1][same]) same++;
  const from = same > 60 ? texts[0].indexOf(" ", same - 30) : 0;
  return wordDiff(...texts.map((text) => brief(from > 0 && from < same ? `…${text.slice(from)}` : text)));
}

function caseRow(entry, report) {
  const { result, group } = entry;
  const typed = parseAsTyped(entry.line)[4];
  const diff = briefDiff(typed);
  const [expected, actual] = diff ?? [brief(typed.expected), brief(actualOf(typed))];
  const why = reasonsOf(entry).filter((line) => !(diff && line.startsWith("exact: "))); // the marks say that already
  const labels = labelsOf(entry).filter((label) => label !== group);
  if (result.critical && group !== "critical failure") labels.unshift("critical");
  const cell = (name, content) => h("span.cell", h("span.label", `${name} `), h("span.clamp", content));
  const row = h(
    `details.case.${result.status}`,
    h(
      "summary",
      h("span.mark", { role: "img", "aria-label": result.status }, MARKS[result.status]),
      h("span.name", h("b", report.suites.length > 1 ? entry.key : result.id), labels.map((x) => h("span.badge", x))),
      cell("Input", brief(typed.input)),
      cell("Expected", expected),
      cell("Actual", actual || absent(result)),
      why.length > 0 && h("span.why", brief(why.join(" · "))),
    ),
  );
  row.classList.toggle("mild", report.mild.includes(group));
  row.addEventListener("toggle", () => row.append(caseDetail(entry, typed, report)), { once: true });
  return row;
}

const textBox = (content) => h("pre", { tabindex: 0 }, content);
const panel = (title, content) => h("div.panel", h("h4", title), textBox(content));
const folded = (title, value) => value != null && h("details.fold", h("summary", title), textBox(asText(value, 2)));

function caseDetail(entry, typed, report) {
  const { result } = entry;
  const grader = result.grading?.model ? ` (${result.grading.model})` : "";
  const reply = folded(`The grader's reply${grader}`, result.grading?.reply);
  if (reply && result.error) reply.open = true;
  return h(
    "div.detail",
    result.error && h("p.callout.ERROR", result.error),
    changePanel(entry, report),
    sideBySide(typed),
    entry.clipped && h("p.callout", "Long text is clipped here. The whole is in results.json and in the history."),
    checkList(result, typed),
    typed.tool_calls && panel("Tool calls", typed.tool_calls.map(callText).join("\n")),
    stepsAndTrials(entry),
    h(
      "div",
      folded("What the application printed", entry.details?.log),
      isContainer(typed.expected) && folded("The output as it came", result.output),
      folded("Context", typed.context),
      folded("Reasoning", result.reasoning),
      folded("The grader's prompt", result.grading?.prompt),
      reply,
    ),
    particulars(result),
    h(
      "div.rerun",
      h("code", entry.command),
      h("button", { onclick: copyPrevious }, "Copy command"),
      h("a", { href: `#${new URLSearchParams({ case: entry.key })}` }, "Link to this case"),
    ),
  );
}

function sideBySide(typed) {
  const old = typed.before?.output;
  const structure = isContainer(typed.expected) && typed.output && structureOf(typed.output);
  const output = structure ? asText(structure, 2) : actualOf(typed);
  let [expected, actual, was, fields] = [asText(typed.expected, 2), output, null, []];
  if (old != null && old !== typed.output) {
    [was, actual] = wordDiff(asText((structure && structureOf(old)) || old, 2), output);
  }
  if (wasCompared(typed)) {
    if (structure) fields = fieldDiff(typed.expected, structure);
    else if (!isContainer(typed.expected)) [expected, actual] = wordDiff(expected, output);
  }
  const rows = fields.slice(0, 50).map(([path, wanted, got]) => [path, field("del", wanted), field("ins", got)]);
  return [
    h(
      "div.sides",
      panel("Input", asText(typed.input, 2)),
      panel("Expected", expected),
      panel("Actual", output ? actual : absent(typed)),
      was && panel(`Before (${typed.before.status})`, old ? was : h("i", "blank")),
    ),
    old && old === typed.output && h("p.quiet", `The output is the same as before (${typed.before.status}).`),
    rows.length > 0 && h("div.fields", table([`Fields that differ: ${fields.length}`, "Expected", "Actual"], rows)),
  ];
}

/** Checks are marked in words, not ticks: one that a failing case met must not look like its verdict. */
function checkList(result, typed) {
  const items = result.checks.map((check, at) => {
    const state = check.skipped ? "skipped" : check.passed ? "met" : "not met";
    const value = typed.checks[at].expected;
    const lone = Array.isArray(value) && value.length === 1;
    const wanted = check.name !== "exact" && value != null && asText(lone ? value[0] : value);
    const score = check.score > 0 && check.score < 1 && ` (score ${Number(check.score.toPrecision(3))})`;
    return h(
      state === "not met" ? "li.unmet" : "li",
      h("span.state", state),
      h("span", check.turn && `Turn ${check.turn}: `, h("b", check.name), wanted && `: ${wanted.length > 500 ? `${wanted.slice(0, 500)}…` : wanted}`),
      h("span.reason", check.reason, score),
    );
  });
  return h("div", h("h4", "Checks"), h("ul.checks", items));
}

function particulars(result) {
  const facts = {
    File: result.file + (result.line > 1 ? `:${result.line}` : ""),
    Tags: result.tags.join(", "),
    Source: result.source,
    Trials: result.trials > 1 && `${result.passes ?? Math.round(result.score * result.trials)} of ${result.trials} passed`,
    Model: result.model,
    Latency: result.latency_ms != null && duration(result.latency_ms),
    "First token": result.first_token_ms != null && duration(result.first_token_ms),
    Ended: result.out_of_turns && "at max_turns, before the user had finished",
    Tokens: result.tokens != null && count(result.tokens),
    "Estimated cost": result.cost > 0 && money(result.cost),
    "Cached since": result.cached_at && moment(result.cached_at * 1000),
    Notes: result.notes,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return h("dl.pairs", known.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

/** Without a clipboard, as on a page served by plain HTTP, the text is left selected. */
async function copyPrevious({ target }) {
  getSelection().selectAllChildren(target.previousSibling);
  const copying = navigator.clipboard?.writeText(target.previousSibling.textContent) ?? Promise.reject();
  target.textContent = await copying.then(() => "Copied", () => "Selected");
}
