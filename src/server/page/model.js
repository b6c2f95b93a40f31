// One model's page.

// Each point has `at`, `op`, `value`, and perhaps an `outcome`.
function trend(points) {
  const trace = {
    x: points.map((point) => point.at.replace("Z", "")),
    y: points.map((point) => point.value),
    text: points.map((point) => label(point.message ?? point.value)),
    customdata: points.map((point) => point.op),
    hoverinfo: "x+text",
    mode: "lines+markers",
    line: { color: colour("--edge"), width: 1.5 },
    marker: { size: 8, color: points.map((point) => colour(point.outcome ? toneOf(point.outcome) : "--blue")) },
  };
  return chart([trace], { height: 170, xaxis: { type: "date", nticks: 4 } }, (op) => (location.hash = address("timeline", op)));
}

const findings = (inspections, kind) => inspections.flatMap((found) => found[kind].map((one) => ({ ...one, at: found.at, op: found.op })));

function checkCharts(inspections) {
  const charts = [...grouped(findings(inspections, "checks"), (check) => check.name)].map(([name, points]) =>
    html("div", {}, html("h3", {}, name), html("p", {}, outcomeLabel(points.at(-1).outcome), ": ", faint(points.at(-1).message)),
      points.some((point) => point.value != null) && trend(points)));
  return charts.length > 0 && card("Checks", html("div", { class: "charts" }, charts));
}

function profileCharts(inspections) {
  const figures = findings(inspections, "profiles").filter((figure) => typeof figure.value === "number");
  const columns = grouped(figures, (figure) => figure.column ?? "The table");
  if (!columns.size) return null;
  const charts = html("div", { class: "charts" });
  const choice = html("select", { "aria-label": "Column" }, [...columns.keys()].map((name) => html("option", { value: name }, name)));
  const show = () => refill(charts, [...grouped(columns.get(choice.value), (figure) => figure.name)].map(([name, points]) =>
    html("div", {}, html("h3", {}, name), trend(points))));
  choice.addEventListener("change", show);
  show();
  return card("Profiles", choice, charts);
}

function versions(all) {
  const row = (version) => [
    html("a", { href: address("timeline", version.op) }, moment(version.applied_at)),
    version.version,
    version.environments.join(", "),
    version.rows?.toLocaleString("en") ?? "",
    version.sql == null ? faint("past retention") : html("details", {}, html("summary", {}, "SQL"), html("pre", {}, version.sql)),
  ];
  return table(["Applied (UTC)", "Version", "In use by", "Rows", "Definition"], all.map(row), [3]);
}

async function modelPage(name) {
  const model = await request(`page/models/${encodeURIComponent(name)}`);
  const links = (names) => names.map((other, position) => [position > 0 && ", ", modelLink(other)]);
  const column = ({ name, type, description }) => [html("a", { href: address("dag", model.name, name) }, name), type, description ?? ""];
  return html("div", { class: "page" },
    card(null, html("h1", {}, model.name), model.description && html("p", { class: "description" }, model.description),
      facts({
        Kind: model.kind, Cron: model.cron, Owner: model.owner, Tags: model.tags.join(", "), Grain: model.grain.join(", "),
        Rows: model.rows?.toLocaleString("en"), Size: model.rows == null ? null : size(model.bytes),
        Audits: model.audits.join(", "), Reads: links(model.parents), "Read by": links(model.children),
        Graph: html("a", { href: address("dag", model.name) }, "Show"),
      })),
    card("Columns", table(["Name", "Type", "Description"], model.columns.map(column))),
    model.coverage && card("Intervals", calendar(model.coverage)),
    checkCharts(model.inspections),
    profileCharts(model.inspections),
    card("Definition", html("p", { class: "faint" }, model.file), html("pre", {}, model.sql)),
    card("Versions", versions(model.versions)));
}
