// The cause, the figures behind it, and the cures.

function cureRow(view, cure) {
  const advice = element("span.advice", withCode(withShortSites(view, cure.advice)));
  if (!cure.saved_bytes) {
    return element("div.cure.unmeasured", advice);
  }
  const outcome = cure.is_enough ? "the request then fits" : "not enough alone";
  return element(
    "div.cure",
    element(
      "div",
      element("div.good", `saves ${size(cure.saved_bytes)}`),
      cure.is_enough !== null && element("small.faint", outcome),
    ),
    advice,
  );
}

function verdictSection(view) {
  const { oom, summary, cures } = view.verdict;
  const figures = keyFigures(view).map(([name, bytes]) =>
    element("div", element("dt", name), element("dd", size(bytes))),
  );
  const node = section(
    "verdict",
    element("div.faint", provenance(view)),
    element("h1", headline(view)),
    element("p.lead", withCode(withShortSites(view, summary))),
    view.source.warnings.map((warning) => element("p.bad", `Warning: ${warning}`)),
    element("dl.figures", figures),
    cures.length > 0 && element("h3", "What would help"),
    cures.map((cure) => cureRow(view, cure)),
  );
  node.classList.toggle("failed", oom !== null);
  return node;
}

