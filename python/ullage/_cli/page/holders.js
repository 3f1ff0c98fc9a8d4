// The call sites that hold memory at one moment.

const HOLDERS_AT_FIRST = 8;

function holderColumns(name, label, bar, cells) {
  const [bytes, share, blocks, largest] = cells;
  return element(
    `${name}.columns`,
    element("span", label),
    element("span.extra", bar),
    element("span.number", bytes),
    element("span.number.faint", share),
    element("span.number.faint.extra", blocks),
    element("span.number.faint.extra", largest),
  );
}

function stackList(stack) {
  if (stack.length === 0) {
    return element("p.stack.faint", "No stack was recorded for these blocks.");
  }
  const frames = stack.map((site) =>
    element(REPORT.frames[site].is_users ? "li.own" : "li", longSite(site)),
  );
  return element("ol.stack", frames.reverse());
}

function holderRow(view, moment, holder) {
  const colour = colourOfSite(view, holder.site);
  const leak = view.verdict.leaks.find((each) => each.site === holder.site);
  const label = [
    swatch(colour),
    siteLabel(holder.site),
    leak !== undefined && element("span.leak", `grows ${size(leak.bytes_per_step)} a step`),
  ];
  const bar = meter([[holder.bytes / moment.live_bytes, colour]]);
  const summary = holderColumns("summary", label, bar, [
    size(holder.bytes),
    percent(holder.bytes, moment.live_bytes),
    grouped(holder.blocks),
    size(holder.largest_bytes),
  ]);
  return element("details.holder", summary, stackList(holder.stack));
}

function holderRows(view, moment, count) {
  const shown = moment.holders.slice(0, count);
  const list = element(
    "div",
    holderColumns("div.faint", "Line (click for its stack)", "", ["Live", "", "Blocks", "Largest"]),
    shown.map((holder) => holderRow(view, moment, holder)),
  );
  if (moment.sites > shown.length) {
    const bytes = shown.reduce((rest, holder) => rest - holder.bytes, moment.live_bytes);
    const blocks = shown.reduce((rest, holder) => rest - holder.blocks, moment.blocks);
    const name = countOf(moment.sites - shown.length, "more line");
    const showAll = () => list.replaceWith(holderRows(view, moment, moment.holders.length));
    const label = shown.length < moment.holders.length ? button(name, showAll) : name;
    const cells = [size(bytes), percent(bytes, moment.live_bytes), grouped(blocks), ""];
    list.append(holderColumns("div.holder", label, "", cells));
  }
  return list;
}

function holdersSection(view, moment, choose) {
  const tabs = view.moments.map((each) => {
    const tab = button(MOMENTS[each.name], () => choose(each));
    tab.setAttribute("aria-pressed", each === moment);
    return tab;
  });
  const title = element("h2", `What holds the ${size(moment.live_bytes)}`);
  return section(
    "holders",
    element("div.bar", title, tabs.length > 1 && tabs),
    moment.sites > 0
      ? holderRows(view, moment, HOLDERS_AT_FIRST)
      : element("p.faint", "Nothing is live."),
  );
}

