// Inside an opened case: how it differs from its baseline, its steps and its trials.

const FOLD_OVER = 200; // characters of equal text
const [FIRST_LINES, LAST_LINES] = [/^[^\n]{0,50}(\n[^\n]{0,50})?/u, /([^\n]{0,50}\n)?[^\n]{0,50}$/u];

/** Text that did not change. If it is long, its middle waits behind a button. */
function foldEqual(text) {
  if (text.length <= FOLD_OVER && text.split("\n").length <= 6) return text;
  const [first, last] = [text.match(FIRST_LINES)[0], text.slice(-300).match(LAST_LINES)[0]];
  const middle = text.slice(first.length, text.length - last.length);
  if (!middle) return text;
  const unfold = ({ target }) => (target.closest("pre").focus(), target.replaceWith(visible(middle)));
  return h("span", first, h("button.unfold", { onclick: unfold }, "⋯ unchanged ⋯"), last);
}

function changeBlock(block) {
  const bare = (text) => text.replace(/\n$/, "");
  if (typeof block === "string") return h("span.same", foldEqual(bare(block)));
  return wordDiff(...block.map(bare)).map((runs, side) => {
    const sign = h("span.sign", { role: "img", "aria-label": side ? "now" : "before" }, side ? "+" : "−");
    const parts = runs.map((run) => (typeof run === "string" ? foldEqual(run) : run));
    return block[side] && h(side ? "span.new" : "span.old", sign, parts);
  });
}

/** What the trials showed, whose change it is, and the first step that differs. */
function changePanel({ result, change: { trials, difference } }, report) {
  const cause = result.drift && report.causes[result.drift];
  const body = difference?.blocks?.map(changeBlock) ?? difference?.now;
  return [
    (trials || cause) && h("p.callout", trials && h("b.outcome", trials), cause && capital(cause)),
    difference && h("div.change", h("h4", capital(difference.title)), body && textBox(body)),
  ];
}

function messageRow([speaker, text, calls], kind = "div") {
  const content = [text, calls && h("span.calls", calls.replace(/^/gm, "calls "))];
  return h(kind, h("dt", speaker), h("dd", textBox(text || calls ? content : h("i", "blank"))));
}

function dialogue(step) {
  const [shared, earlier] = step.shared;
  const messages = (number) => `${count(number)} message${number === 1 ? "" : "s"}`;
  const where = [`Sent to ${step.server}`, step.served && step.served !== step.model && `served as ${step.served}`];
  return h(
    "div.exchange",
    shared > 0 && h("p.quiet", `Starts with ${messages(shared)} from step ${earlier} and before.`),
    step.skipped > 0 && h("p.quiet", `${messages(step.skipped)} are left out here; results.json has them.`),
    h(
      "dl.dialogue",
      step.messages.map((message) => messageRow(message)),
      !step.error && messageRow([step.unread ? "response, not understood" : "response", ...step.reply.slice(1)], "div.reply"),
    ),
    step.error && h("p.callout.ERROR", step.error),
    step.settings && folded("Tools and settings", step.settings),
    h("p.quiet", where.filter(Boolean).join(", "), step.settings === null && `. Tools and settings as in step ${earlier}.`),
  );
}

function stepRow(step, at, differs) {
  const [sent, received] = step.tokens;
  const figures = [
    sent != null && (received == null ? `${count(sent)} tokens` : `${count(sent)} + ${count(received)} tokens`),
    step.cost > 0 && money(step.cost),
    step.latency != null && duration(step.latency),
    !step.error && (step.cached ? "cached" : "not cached"),
  ];
  const [, text, calls] = step.reply;
  const row = h(
    "details.step",
    h(
      "summary",
      h("span", h("b", `${at + 1}. ${step.model}`), differs && h("span.badge", "differs first")),
      h(step.error ? "span.gist.worse" : "span.gist", brief(step.error ? `error: ${step.error}` : calls || text)),
      h("span.quiet", figures.filter(Boolean).join(" · ")),
    ),
  );
  row.addEventListener("toggle", () => row.append(dialogue(step)), { once: true });
  return row;
}

function stepList({ result, change, details: { steps, stepCount } }) {
  const differing = steps.filter((step) => !step.error)[change.difference?.step - 1]; // failed calls are not compared
  const rows = h("div");
  const more = paged(rows, [...steps.entries()], 12, ([at, step]) => stepRow(step, at, step === differing));
  const whose = result.trials > 1 ? ", in the trial shown above" : "";
  const rest = stepCount > steps.length && h("p.quiet", `The steps after ${steps.length} are in results.json.`);
  return h("div.steps", h("h4", `Steps: ${count(stepCount)}${whose}`), rows, more, rest);
}

function trialList({ result, details: { trials } }) {
  const rows = h("ol");
  const row = ([at, trial]) =>
    h(
      `li.${trial.status}`,
      h("span.state", `${at + 1}. ${trial.status}`),
      h("span.said", { tabindex: 0 }, trial.output || absent(trial)),
      h("span.reason", trial.why),
    );
  const more = paged(rows, [...trials.entries()], 10, row);
  const rest = result.trials > trials.length && h("p.quiet", `The trials after ${trials.length} are in results.json.`);
  return h("div.trials", h("h4", `Trials: ${count(result.trials)}`), rows, more, rest);
}

function stepsAndTrials(entry) {
  const { details } = entry;
  if (details === "left out") {
    const words = "To keep this page small, this case's steps, trials and printed text are only in results.json.";
    return h("p.quiet", `${words} Run the command below for a page that has them.`);
  }
  return details && [details.steps.length > 0 && stepList(entry), details.trials.length > 0 && trialList(entry)];
}
