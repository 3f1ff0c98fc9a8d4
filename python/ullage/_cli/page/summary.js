// The report as Markdown, for pasting into an issue.

const HOLDERS_IN_SUMMARY = 8;

function summaryLines(view) {
  const { verdict, allocators } = view;
  const [moment] = view.moments;
  const column = (bytes) => (bytes ? size(bytes) : "").padStart(11);
  const part = (title, lines) => (lines.length > 0 ? ["", title, ...lines] : []);
  const holders = moment.holders.slice(0, HOLDERS_IN_SUMMARY);
  const views = REPORT.views.length > 1 ? viewsInOrder() : [];
  return [
    headline(view),
    withShortSites(view, verdict.summary),
    keyFigures(view)
      .map(([name, bytes]) => `${name}: ${size(bytes)}.`)
      .join(" "),
    ...part(
      "What would help, and what it saves:",
      verdict.cures.map(
        (cure) => `${column(cure.saved_bytes)}  ${withShortSites(view, cure.advice)}`,
      ),
    ),
    ...part(
      `Live ${MOMENTS[moment.name].toLowerCase()}:`,
      holders.map((holder) => `${column(holder.bytes)}  ${shortSite(holder.site)}`),
    ),
    ...part(
      `Smallest budget in replay${verdict.oom ? ", without what was refused" : ""}:`,
      allocators.map((fit) => `${column(fit.min_budget_bytes)}  ${allocatorName(view, fit)}`),
    ),
    ...part(
      "Live peaks:",
      views.map((each) => {
        const name = `${processName(each)}, ${each.name}`;
        return `${column(each.live_peak_bytes)}  ${name}: ${shortVerdict(each)}`;
      }),
    ),
    "",
    `${provenance(view)} \u00b7 ullage ${REPORT.version}`,
  ];
}

/** All of it is in a fence that nothing inside can close, so that names stay text. */
function summaryMarkdown(view) {
  const text = summaryLines(view).join("\n");
  const runs = text.match(/`+/g) ?? [];
  const fence = "`".repeat(Math.max(2, ...runs.map((run) => run.length)) + 1);
  return `${fence}text\n${text}\n${fence}\n`;
}

async function copySummary(view, trigger) {
  const markdown = summaryMarkdown(view);
  try {
    await navigator.clipboard.writeText(markdown);
    trigger.textContent = "Copied";
    setTimeout(() => (trigger.textContent = "Copy as Markdown"), 1500);
  } catch {
    const dialog = document.getElementById("summary");
    dialog.querySelector("textarea").value = markdown;
    dialog.showModal();
    dialog.querySelector("textarea").select();
  }
}

