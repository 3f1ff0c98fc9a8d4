// Puts the sections together.

function showMoment(view, moment) {
  const choose = (other) => showMoment(view, other);
  document.getElementById("holders").replaceWith(holdersSection(view, moment, choose));
  document.getElementById("map").replaceWith(mapSection(view, moment));
}

function showView(view) {
  const sections = [
    verdictSection(view),
    overviewSection(view, showView),
    timelineSection(view),
    section("holders"),
    section("map"),
    allocatorsSection(view),
  ];
  document.getElementById("report").replaceChildren(...sections.filter(Boolean));
  showMoment(view, view.moments[0]);
  document.querySelector("tr.chosen")?.closest(".scroll").scrollTo(0, chosenRowTop());
  document.title = `${headline(view)} \u00b7 ullage`;
  const copy = document.getElementById("copy");
  copy.onclick = () => copySummary(view, copy);
}

function chosenRowTop() {
  const row = document.querySelector("tr.chosen");
  return row.offsetTop - 3 * row.offsetHeight;
}

function setDark(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  const toggle = document.getElementById("theme");
  toggle.textContent = isDark ? "Light" : "Dark";
  toggle.onclick = () => setDark(!isDark);
  for (const canvas of document.querySelectorAll("canvas")) {
    canvas.dispatchEvent(new Event("repaint"));
  }
}

const darkScheme = window.matchMedia("(prefers-color-scheme: dark)");
darkScheme.onchange = () => setDark(darkScheme.matches);
setDark(darkScheme.matches);
showView(mostTellingView());
document.getElementById("footer").textContent =
  `Made by ullage ${REPORT.version}. Live is requested and not yet freed; ` +
  "reserved is what the allocator holds. This file is complete in itself, and uses no network.";
