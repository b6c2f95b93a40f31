// What the pages share: requests, tables and charts.

class NeedsToken extends Error {}

async function request(path, body, reviver) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  if (response.status === 401) throw new NeedsToken();
  const answer = JSON.parse(await response.text(), reviver);
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

const card = (title, ...children) => html("section", { class: "card" }, title && html("h2", {}, title), children);
const failure = (message) => html("p", { class: "error", role: "alert" }, message);
const moment = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");
const duration = (millis) => (millis < 1000 ? `${Math.round(millis)} ms` : `${(millis / 1000).toFixed(1)} s`);
const modelLink = (name) => html("a", { href: address("model", name) }, name);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function toneOf(outcome) {
  if (["failure", "failed", "fail", "error"].includes(outcome)) return "--bad";
  if (["warn", "interrupted", "skipped"].includes(outcome)) return "--warn";
  if (["nothing_to_do", "unchanged"].includes(outcome)) return "--edge";
  return outcome === "running" ? "--blue" : "--good";
}

const outcomeLabel = (outcome) => html("span", { class: "outcome", style: `--tone: var(${toneOf(outcome)})` }, outcome.replaceAll("_", " "));

function facts(named) {
  const known = Object.entries(named).filter(([, value]) => value != null && value.length !== 0);
  return html("dl", { class: "facts" }, known.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

// `numbers` are the positions of the columns that are set to the right.
function table(names, rows, numbers = []) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell, at) => html(tag, { class: numbers.includes(at) && "number" }, cell ?? faint("NULL"))));
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, row("th", names)), html("tbody", {}, rows.map((cells) => row("td", cells)))));
}

// Plotly reads some HTML in its labels.
const label = (text) => String(text ?? "NULL").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const SERIES_TONES = ["--blue", "--accent", "--good", "--violet", "--warn", "--edge", "--ink"];
let plotly;

// `onPick` gets the `customdata` of a point that is clicked.
function chart(traces, { xaxis, yaxis, ...layout } = {}, onPick = null) {
  plotly ??= new Promise((onload, onerror) => document.head.append(html("script", { src: "static/plotly.js", onload, onerror })));
  const element = html("div", { class: "chart", style: `height: ${layout.height ?? 200}px` });
  const axis = { automargin: true, gridcolor: colour("--line"), zerolinecolor: colour("--line") };
  const look = {
    margin: { t: 8, r: 12, b: 8, l: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: "system-ui, sans-serif", color: colour("--faint") },
    colorway: SERIES_TONES.map(colour),
    showlegend: false,
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
  };
  // It can be measured only once it is in the page, which may be several requests later.
  const draw = () => new ResizeObserver(async (_, observer) => {
    if (!element.isConnected) return;
    observer.disconnect();
    await Plotly.newPlot(element, traces, { ...look, ...layout }, { responsive: true, displayModeBar: false });
    if (onPick) element.on("plotly_click", ({ points }) => onPick(points[0].customdata));
  }).observe(element);
  plotly.then(draw, () => refill(element, failure("The charts could not be loaded.")));
  return element;
}
