// The score against its threshold, the trend, and each suite's tags, checks and calls.
// A share arrives as [value, words], and a minimum as [value, words, whether it was missed].
// Charts are laid out in percentages, so they fit any width and their text stays put.

const along = (share) => `${(share * 100).toFixed(2)}%`;
const upright = (share, y1, y2, name) => svg("line", { class: name, x1: along(share), x2: along(share), y1, y2 });

function labelAt(share, y, text, name = "") {
  const anchor = share > 0.88 ? "end" : share < 0.12 ? "start" : "middle";
  return svg("text", { class: name, x: along(share), y, "text-anchor": anchor }, text);
}

function gauge({ score, interval: [low, high], threshold, before }) {
  const under = threshold?.[2];
  return svg(
    "svg",
    { class: "gauge", height: 58, "aria-hidden": true }, // the line above it says the same
    svg("rect", { class: "track", y: 22, width: "100%", height: 12, rx: 3 }),
    svg("rect", { class: under ? "fill under" : "fill", y: 22, width: along(score[0]), height: 12, rx: 3 }),
    svg("line", { class: "interval", x1: along(low), x2: along(high), y1: 28, y2: 28 }),
    [low, high].map((bound) => upright(bound, 24, 32, "interval")),
    threshold && upright(threshold[0], 16, 38, "limit"),
    threshold && labelAt(threshold[0], 11, `threshold ${threshold[1]}`, "strong"),
    before && [upright(before[0], 36, 43, "before"), labelAt(before[0], 55, `before ${before[1]}`)],
  );
}

function trend(points) {
  const scored = ([point]) => point.status !== "ERROR"; // an outage is a gap in the line, and not a fall
  const values = points.flatMap((one) => [one[0].threshold, ...(scored(one) ? [one[0].score] : [])]);
  const low = Math.max(0, Math.floor(Math.min(...values) * 10 - 0.2) / 10);
  const high = Math.min(1, Math.ceil(Math.max(...values) * 10 + 0.2) / 10);
  const x = (at) => along(0.11 + (0.87 * Math.min(Math.max(at, 0), points.length - 1)) / (points.length - 1));
  const y = (share) => 8 + (76 * (high - share)) / (high - low);
  const line = (name, x1, from, x2, to) => svg("line", { class: name, x1, x2, y1: y(from), y2: y(to) });
  const dot = ([point, words, current], at) => {
    const when = current ? "This run" : moment(point.started);
    const title = svg("title", {}, `${when}: ${words}, ${point.status}${point.fresh ? ", fresh" : ""}`);
    if (!scored([point])) return svg("text", { class: "gap", x: x(at), y: 50, "text-anchor": "middle" }, "!", title);
    const shape =
      point.status === "PASS"
        ? svg("circle", { class: "dot", r: 3.5 }, title)
        : svg("path", { class: "cross", d: "M-4-4L4 4M4-4L-4 4" }, title);
    return svg("svg", { x: x(at), y: y(point.score) }, point.fresh && svg("circle", { class: "ring", r: 7.5 }), shape);
  };
  const [first, last] = [points[0], points.at(-1)];
  const chart = svg(
    "svg",
    { height: 108, role: "img", "aria-label": `Scores, oldest first: ${points.map((point) => point[1]).join(", ")}` },
    [low, high].map((share) => [
      line("grid", "10%", share, "100%", share),
      svg("text", { y: y(share) + 4 }, `${Math.round(share * 100)}%`),
    ]),
    points.map(([{ threshold }], at) => line("threshold", x(at - 0.5), threshold, x(at + 0.5), threshold)),
    points.slice(1).map((to, at) => {
      const from = points[at];
      return scored(from) && scored(to) && line("path", x(at), from[0].score, x(at + 1), to[0].score);
    }),
    points.map(dot),
    labelAt(0.1, 105, first[0].started.slice(0, 10)),
    labelAt(1, 105, last[2] ? "this run" : last[0].started.slice(0, 10)),
  );
  const extras = [points.some(([point]) => point.fresh) && "   ◯ fresh", !points.every(scored) && "   ! error"];
  const key = h("span", "╌ threshold   ● passed   ✕ did not", extras);
  return h("figure.trend", h("figcaption", h("b", `Last ${points.length} runs`), key), chart);
}

function bar(share, minimum) {
  return svg(
    "svg",
    { class: "bar", height: 14, "aria-hidden": true },
    svg("rect", { class: "track", y: 3, width: "100%", height: 8, rx: 2 }),
    svg("rect", { class: minimum?.[2] ? "fill under" : "fill", y: 3, width: along(share), height: 8, rx: 2 }),
    minimum && upright(minimum[0], 0, 14, "limit"),
  );
}

const against = ([, words, missed]) => (missed ? h("b.worse", `under ${words}`) : words);

function tagTable(suite) {
  const anyMinimum = suite.tags.some(([, , , minimum]) => minimum);
  const anyBefore = suite.tags.some(([, , , , before]) => before);
  const row = ([name, tag, score, minimum, before]) => {
    const points = before ? Math.round((tag.score - before[0]) * 1000) / 10 : 0;
    const [kind, arrow] = points > 0 ? ["span.better", "▲"] : ["span.worse", "▼"];
    const change = points ? h(kind, `${arrow} ${Math.abs(points)} pt`) : h("span.quiet", "none");
    const address = new URLSearchParams({ suite: suite.name, tag: name });
    const [low, high] = tag.interval.map((bound) => Math.round(bound * 100));
    return h(
      "tr",
      h("th", { scope: "row" }, h("a", { href: `#${address}` }, name)),
      h("td", bar(tag.score, minimum)),
      h("td", { title: `95% interval ${low}% to ${high}%` }, score),
      h("td.quiet", `${count(tag.passed)}/${count(tag.total)}`),
      anyBefore && h("td", { title: before ? `Before: ${before[1]}` : "" }, before ? change : "new"),
      anyMinimum && h("td", minimum && against(minimum)),
    );
  };
  const heads = ["Tag", "", "Score", "Passed", anyBefore && "Change", anyMinimum && "Minimum"];
  const element = table(heads.filter((head) => head !== false), []);
  const short = ([, , , minimum]) => Number(Boolean(minimum?.[2]));
  const tags = [...suite.tags].sort((a, b) => short(b) - short(a));
  return h("div.card.tags", element, paged(element.tBodies[0], tags, 15, row));
}

function metricTable(metrics, first, last) {
  const anyMinimum = metrics.some(([, , , minimum]) => minimum);
  const rows = metrics.map(([name, value, words, minimum]) => [
    name,
    value <= 1 && bar(value, minimum),
    words,
    ...(anyMinimum ? [minimum && against(minimum)] : []),
  ]);
  return h("div.card.metrics", table([first, "", last, ...(anyMinimum ? ["Minimum"] : [])], rows));
}

function reliabilityTable({ reliability }) {
  const inWords = (name, k = name.slice("pass^".length)) => `${k === "1" ? "one trial" : `all of ${k} trials`} (${name})`;
  const rows = reliability.map(([name, ...figures]) => [inWords(name), ...figures]);
  return metricTable(rows, "A case passes", "Chance");
}

function usage({ usage, latency: [median, slow] }) {
  return usage.map(([role, name, figures]) => {
    const timed = role === "System" && median != null;
    const all = { ...figures, ...(timed && { "Median latency": duration(median), "95th percentile": duration(slow) }) };
    const pairs = Object.entries(all).map(([label, value]) => h("div", h("dt", label), h("dd", value)));
    return h("div.card.party", h("h3", `${role} `, h("span", name)), pairs.length > 0 && h("dl.figures", pairs));
  });
}

function breakdown(suite, named) {
  return [
    h("h2", named ? `Tags, checks and calls of ${suite.name}` : "Tags, checks and calls"),
    h(
      "div.breakdown",
      suite.tags.length > 0 && tagTable(suite),
      suite.metrics.length > 0 && metricTable(suite.metrics, "Check", "Mean"),
      suite.reliability.length > 0 && reliabilityTable(suite),
    ),
    h("div.breakdown", usage(suite)),
  ];
}
