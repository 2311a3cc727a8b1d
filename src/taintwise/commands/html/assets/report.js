"use strict";
// Text from the cluster reaches the page only as text nodes, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE_SIZE = 100;
const MOST_WIDE_POOLS = 6;
const LOOKS = {
  yes: ["good", "\u2713"], no: ["bad", "\u2717"], unknown: ["unsure", "?"],
  error: ["bad", "\u2717"], warning: ["unsure", "!"], note: ["plain", "i"],
};

const byId = (id) => document.getElementById(id);

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter((child) => child !== "" && child != null));
  return made;
}

function badge(look, word) {
  return element("span", { class: `badge ${LOOKS[look][0]}` }, `${LOOKS[look][1]} ${word}`);
}

function pagedList({ name, into, items, words, draw, chosen, drawn, group }) {
  const [filter, choice, previous, next] = ["filter", "choice", "previous", "next"].map((part) => byId(`${name}-${part}`));
  const texts = items.map((item) => words(item).toLowerCase());
  let shown = items;
  let start = 0;

  function show(from) {
    if (from < 0 || (from > 0 && from >= shown.length)) return;
    start = from;
    const end = Math.min(start + PAGE_SIZE, shown.length);
    into.replaceChildren(...shown.slice(start, end).map(draw));
    into.closest(".scroller")?.scrollTo(0, 0);
    byId(`${name}-count`).textContent = end ? `${start + 1}\u2013${end} of ${shown.length}` : "None";
    previous.hidden = next.hidden = shown.length <= PAGE_SIZE;
    // Not `disabled`, which would drop the keyboard's focus.
    previous.setAttribute("aria-disabled", start === 0);
    next.setAttribute("aria-disabled", end === shown.length);
    drawn?.();
  }

  function narrow() {
    const wanted = filter.value.toLowerCase().split(/\s+/);
    shown = items.filter((item, at) => wanted.every((word) => texts[at].includes(word))
      && (!choice?.value || chosen(item, choice.value))
      && (!group || item.group === group.selectedIndex));
    show(0);
  }

  for (const control of [filter, choice, group]) control?.addEventListener("input", narrow);
  previous.addEventListener("click", () => show(start - PAGE_SIZE));
  next.addEventListener("click", () => show(start + PAGE_SIZE));
  narrow();
}

function drawGrid({ clusters, cells, rows }) {
  const table = byId("grid");
  const body = table.tBodies[0];
  const answers = (row) => row.cells.map((at) => cells[at].answer);
  const cluster = byId("grid-cluster");
  const pools = () => clusters[cluster.selectedIndex].pools;
  const isDense = () => pools().length > MOST_WIDE_POOLS;
  cluster.append(...clusters.map(({ name }) => element("option", {}, name || "(other inputs)")));
  cluster.parentElement.hidden = clusters.length === 1;

  function drawHeadings() {
    const heading = ({ name, taints }) => element("th", { scope: "col", title: `${name}: ${taints.join(", ")}` },
      element("div", {}, element("span", {}, name), ...taints.map((taint) => element("p", { class: "quiet" }, taint))));
    table.classList.toggle("dense", isDense());
    table.tHead.replaceChildren(element("tr", {}, element("th", { scope: "col" }, "Workload"), ...pools().map(heading)));
    body.querySelector("td")?.setAttribute("tabindex", 0);
  }

  function drawCell(at) {
    const [look, sign] = LOOKS[cells[at].answer];
    const { label } = cells[at];
    const attributes = { class: look, tabindex: -1, "data-cell": at, title: label, "aria-label": label };
    return element("td", attributes, isDense() ? sign : `${sign} ${label}`);
  }

  pagedList({
    name: "grid",
    into: body,
    items: rows,
    words: (row) => [row.name, ...row.cells.map((at) => cells[at].label)].join(" "),
    chosen: (row, choice) => (choice === "unknown" ? answers(row).includes(choice) : answers(row).every((it) => it === "no")),
    draw: (row) => element("tr", {}, element("th", { scope: "row" }, row.name), ...row.cells.map(drawCell)),
    drawn: drawHeadings,
    group: cluster,
  });

  // The grid is one stop for Tab, and the arrow keys move inside it.
  body.addEventListener("focusin", ({ target }) => {
    for (const old of body.querySelectorAll("[tabindex='0']")) {
      old.tabIndex = -1;
      old.removeAttribute("aria-selected");
    }
    target.tabIndex = 0;
    target.setAttribute("aria-selected", true);
    const { name, taints } = pools()[target.cellIndex - 1];
    const subject = `${target.parentElement.cells[0].textContent} on ${isDense() ? `${name} (${taints.join(", ")})` : name}: `;
    byId("reason").replaceChildren(element("strong", {}, subject), cells[target.dataset.cell].reason);
  });
  body.addEventListener("click", ({ target }) => target.closest("td")?.focus());
  body.addEventListener("keydown", (event) => {
    const row = event.target.parentElement.sectionRowIndex;
    const column = event.target.cellIndex;
    const to = {
      ArrowUp: [row - 1, column], ArrowDown: [row + 1, column], ArrowLeft: [row, Math.max(column - 1, 1)],
      ArrowRight: [row, column + 1], Home: [row, 1], End: [row, pools().length],
    }[event.key];
    if (!to) return;
    event.preventDefault();
    body.rows[to[0]]?.cells[to[1]]?.focus();
  });
}

function drawFindings(findings) {
  const place = (finding) => (finding.file ? `${finding.file}:${finding.line}` : "");
  pagedList({
    name: "findings",
    into: byId("findings"),
    items: findings,
    words: (finding) => [finding.severity, finding.rule, finding.object, place(finding), finding.message].join(" "),
    chosen: (finding, severity) => finding.severity === severity,
    draw: (finding) => element("article", {},
      element("h3", {}, badge(finding.severity, finding.severity), `${finding.rule}: ${finding.object}`),
      element("p", { class: "quiet" }, element("code", {}, [place(finding), finding.excerpt].filter(Boolean).join("  |  "))),
      element("p", {}, finding.message),
      element("p", { class: "quiet" }, finding.hint)),
  });
}

function drawTimeline(moments) {
  pagedList({
    name: "timeline",
    into: byId("timeline"),
    items: moments,
    words: (moment) => moment.event,
    draw: (moment) => element("li", {}, element("time", {}, moment.at), element("span", {}, moment.event)),
  });
}

function drawImpacts({ horizon, scale, rows }) {
  byId("scale").append(` (0 to ${scale})`);

  function bar({ from, until }) {
    const made = element("div", { class: until === null ? "bar endless" : "bar" });
    made.style.marginLeft = `${(100 * from) / horizon}%`;
    made.style.width = `${(100 * ((until ?? horizon) - from)) / horizon}%`;
    return element("div", { class: "track", "aria-hidden": true }, made);
  }

  pagedList({
    name: "impacts",
    into: byId("impacts"),
    items: rows,
    words: (row) => [row.outcome, row.workload, row.reason].join(" "),
    chosen: (row) => row.harmful,
    draw: (row) => element("tr", {},
      element("td", {}, badge(row.harmful ? "no" : "yes", row.outcome)),
      element("td", {}, row.workload, element("p", { class: "quiet" }, row.reason)),
      element("td", {}, row.pods),
      element("td", {}, row.from === null ? "" : bar(row), element("p", { class: "quiet" }, row.outage))),
  });
}

function drawRanking(rows) {
  pagedList({
    name: "ranking",
    into: byId("ranking"),
    items: rows,
    words: (row) => row.join(" "),
    draw: (row) => element("tr", {}, ...row.map((cell) => element("td", {}, cell))),
  });
}

const SECTIONS = { grid: drawGrid, findings: drawFindings, timeline: drawTimeline, impacts: drawImpacts, ranking: drawRanking };
for (const [name, section] of Object.entries(data)) SECTIONS[name](section);
