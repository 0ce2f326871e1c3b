// The list of cases, with its search and filters. Those live in the address, so any view can be linked to.

const titleOf = (group) => capital(/(ing|y)$/.test(group) ? group : group + (group.endsWith("s") ? "es" : "s"));

function searchText(entry) {
  const { input, expected, tags, source, notes } = entry.result;
  const parts = [entry.key, input, expected, actualOf(entry.result), ...tags, ...reasonsOf(entry), source, notes];
  return (entry.text ??= parts.map((part) => asText(part ?? "")).join("\n").toLowerCase());
}

const hasStatus = (entry, status) => entry.group === status || labelsOf(entry).includes(status);

function caseList(report, entries) {
  let view = {};
  const list = h("div");
  const found = h("p.quiet", { role: "status" });
  const search = h("input", {
    type: "search",
    placeholder: "Search cases  ( / )",
    "aria-label": "Search cases",
    oninput: () => refine({ q: search.value }),
  });
  const choice = (name, values) =>
    h(
      "select",
      { "aria-label": capital(name), onchange: (event) => refine({ [name]: event.target.value }) },
      h("option", { value: "" }, `All ${name}s`),
      values.map((value) => h("option", { value }, value)),
    );
  const tag = choice("tag", [...new Set(entries.flatMap((entry) => entry.result.tags))].sort());
  const suite = choice("suite", report.suites.map(({ name }) => name));
  const clear = h("button", { onclick: () => (show({}), search.focus()) }, "Show all cases");
  const statuses = [...new Set([...report.groups, ...entries.flatMap(labelsOf)])];
  const chips = statuses
    .filter((status) => entries.some((entry) => hasStatus(entry, status)))
    .map((status) => {
      const onclick = () => refine({ status: view.status === status ? "" : status });
      return h("button.chip", { value: status, onclick }, `${capital(status)} `, h("b"));
    });

  const refine = (change) => show({ ...view, case: "", ...change });

  function show(wanted) {
    view = Object.fromEntries(Object.entries(wanted).filter(([, value]) => value));
    try {
      history.replaceState(null, "", `#${new URLSearchParams(view)}`);
    } catch {
      // A sandboxed frame may refuse; the filters work without the address.
    }
    draw();
  }

  function draw() {
    const words = (view.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    const matching = entries.filter(
      (entry) =>
        (!view.case || entry.key === view.case) &&
        (!view.suite || entry.suite === view.suite) &&
        (!view.tag || entry.result.tags.includes(view.tag)) &&
        words.every((word) => searchText(entry).includes(word)),
    );
    const shown = view.status ? matching.filter((entry) => hasStatus(entry, view.status)) : matching;
    const filtered = Object.keys(view).length > 0;
    if (search.value !== (view.q ?? "")) search.value = view.q ?? "";
    [tag.value, suite.value, clear.hidden] = [view.tag ?? "", view.suite ?? "", !filtered];
    for (const chip of chips) {
      chip.setAttribute("aria-pressed", chip.value === view.status);
      chip.lastChild.textContent = count(matching.filter((entry) => hasStatus(entry, chip.value)).length);
    }
    found.textContent = filtered ? `${count(shown.length)} of ${count(entries.length)}` : count(entries.length);
    const groups = report.groups.map((name) => [name, shown.filter((entry) => entry.group === name)]);
    list.replaceChildren(...groups.filter(([, members]) => members.length).map((pair) => group(...pair, filtered)));
    if (!shown.length) list.append(h("p.empty", "No case matches."));
  }

  function group(name, members, filtered) {
    const rows = h("div");
    const fixed = (entry) => Number(entry.result.change === "fixed");
    if (name === "pass") members.sort((a, b) => fixed(b) - fixed(a));
    const more = paged(rows, members, filtered ? 30 : name === "pass" ? 5 : 10, (entry) => caseRow(entry, report));
    const columns = ["Input", "Expected", "Actual"].map((label) => h("span", { "aria-hidden": true }, label));
    const title = h("h3", `${titleOf(name)} `, h("span", count(members.length)));
    return h("section.card.group", h("header", title, columns), rows, more);
  }

  const section = h(
    "section",
    { id: "cases" },
    h("div.tools", h("h2", "Cases"), found, clear, search, report.suites.length > 1 && suite, tag.length > 1 && tag),
    h("div.chips", { role: "group", "aria-label": "Filter by status" }, chips),
    list,
  );

  /** Follow the address. A plain anchor, such as #cases, leaves the filters as they are. */
  function follow() {
    if (!location.hash.includes("=")) return;
    view = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    draw();
    section.scrollIntoView();
    const first = list.querySelector("details");
    if (first && view.case) {
      first.open = true;
      first.addEventListener("toggle", () => section.scrollIntoView(), { once: true }); // the page is longer by then
    }
    first?.firstChild.focus({ preventScroll: true });
  }

  addEventListener("hashchange", () => (location.hash ? follow() : show({})));
  // A link to the view that is already shown changes no address, and must still lead there.
  addEventListener("click", ({ target }) => target.hash === location.hash && follow());
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
    const step = { j: 1, k: -1 }[event.key];
    if (event.key === "/") {
      event.preventDefault();
      search.focus();
    } else if (step) {
      const rows = [...list.querySelectorAll(".case")];
      rows[rows.indexOf(event.target.closest(".case")) + step]?.firstChild.focus();
    }
  });
  draw();
  return { section, follow };
}
