// Every rank and device side by side, for choosing one.

function viewsInOrder() {
  const rankOf = (view) => view.source.rank ?? Number.MAX_SAFE_INTEGER;
  return [...REPORT.views].sort((left, right) => rankOf(left) - rankOf(right));
}

/** The first to be refused or, if none was, to spill. Undefined if the files do not say. */
function firstToRunOut() {
  const refused = REPORT.views.filter((view) => view.verdict.oom);
  const spilled = REPORT.views.filter((view) => view.spilled_peak_bytes > 0);
  const rivals = refused.length > 0 ? refused : spilled;
  if (rivals.length > 1 && rivals.some((view) => view.ran_out_unix_ms === null)) {
    return undefined;
  }
  return rivals.sort((left, right) => left.ran_out_unix_ms - right.ran_out_unix_ms)[0];
}

/** One that ran out if any did, and among equals the fullest. */
function mostTellingView() {
  const hasFailed = (view) => Number(view.verdict.oom !== null);
  const byInterest = (left, right) =>
    hasFailed(right) - hasFailed(left) || right.live_peak_bytes - left.live_peak_bytes;
  return firstToRunOut() ?? REPORT.views.filter((view) => view.is_main).sort(byInterest)[0];
}

function shortVerdict(view) {
  const { oom, cause } = view.verdict;
  if (oom) {
    return Object.hasOwn(CAUSES, cause) ? `ran out: ${CAUSES[cause]}` : "ran out";
  }
  if (view.spilled_peak_bytes > 0) {
    return `spilled ${size(view.spilled_peak_bytes)}`;
  }
  return cause === "leak" || cause === "fragmentation" ? CAUSES[cause] : "no request refused";
}

function overviewSection(chosen, choose) {
  const views = viewsInOrder();
  if (views.length < 2) {
    return null;
  }
  const peaks = views.flatMap((view) => [view.live_peak_bytes, view.recorded_reserved_peak_bytes]);
  const scale = Math.max(...peaks, 1);
  const hasOneFile = views.filter((view) => view.is_main).length === 1;
  const rows = views.map((view) => {
    const name = hasOneFile ? view.name : `${processName(view)}, ${view.name}`;
    const opener = button(name, () => choose(view), view.source.file);
    opener.setAttribute("aria-pressed", view === chosen);
    const fills = [
      [view.recorded_reserved_peak_bytes / scale, "--other"],
      [view.live_peak_bytes / scale, "--accent"],
    ];
    return element(
      view === chosen ? "tr.chosen" : "tr",
      element("td", opener),
      element(view.verdict.oom ? "td.bad" : "td.faint", shortVerdict(view)),
      element("td.wide.extra", meter(fills)),
      element("td.number", size(view.live_peak_bytes)),
      element("td.number.extra", size(view.recorded_reserved_peak_bytes)),
    );
  });
  const headings = [
    ["th", "Show"],
    ["th", "Verdict"],
    ["th.extra", ""],
    ["th.number", [swatch("--accent"), "Live peak"]],
    ["th.number.extra", [swatch("--other"), "Reserved peak"]],
  ];
  const title = element("h2", hasOneFile ? "Every device" : "Every rank and device");
  const first = hasOneFile ? undefined : firstToRunOut();
  const note = first && element("p", `The first to run out was ${processName(first)}.`);
  return section("overview", title, note ?? false, table(headings, rows));
}

