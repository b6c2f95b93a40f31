// Pick measures and dimensions; get a chart, a table and the SQL.

const ROWS_ASKED = 10000;
const ROWS_LISTED = 1000;
const POLL_MILLIS = 100;

// A number stays as it was written, where the browser tells that: a float would lose digits.
const keepingDigits = (_, value, context) => (typeof value === "number" ? (context?.source ?? String(value)) : value);

async function answer(query, isWanted) {
  let statement = await request("api/v1/query/semantic/rest", { query });
  const path = `api/v1/query/statement/${statement.id}`;
  while (!["SUCCESS", "FAILED", "CANCELLED"].includes(statement.status)) {
    await new Promise((resume) => setTimeout(resume, POLL_MILLIS));
    if (!isWanted()) return null;
    statement = await request(path);
  }
  if (statement.status !== "SUCCESS") throw new Error(statement.error ?? "The query was cancelled.");
  return { statement, ...(await request(`${path}/result?format=json`, null, keepingDigits)) };
}

// One chart for each measure, as their scales differ. The first key is the axis, and the others make the series.
function resultCharts({ cols, rows }, keys, isOverTime) {
  if (!keys) return facts(Object.fromEntries(cols.map((name, at) => [name, html("h1", {}, String(rows[0]?.[at] ?? "NULL"))])));
  const weight = ([, own]) => own.reduce((sum, row) => sum + (Math.abs(row[keys]) || 0), 0);
  const series = [...grouped(rows, (row) => row.slice(1, keys).map(label).join(", "))].sort((a, b) => weight(b) - weight(a));
  const shown = series.slice(0, SERIES_TONES.length);
  const charts = cols.slice(keys).map((measure, position) => {
    const trace = ([name, own]) => ({
      name,
      x: own.map((row) => (isOverTime ? row[0] : label(row[0]))),
      y: own.map((row) => (row[keys + position] == null ? null : Number(row[keys + position]))),
      ...(isOverTime ? { mode: "lines+markers" } : { type: "bar" }),
    });
    const layout = { height: 300, showlegend: keys > 1, xaxis: { type: isOverTime ? "date" : "category" }, yaxis: { rangemode: "tozero" } };
    return [html("h3", {}, measure), chart(shown.map(trace), layout)];
  });
  const cut = `Only the ${isOverTime ? "latest" : "first"} ${counted(ROWS_ASKED, "row")} are drawn. Pick fewer dimensions${isOverTime ? ", or a longer period" : ""}.`;
  return [rows.length >= ROWS_ASKED && failure(cut), charts, series.length > shown.length && faint(`The ${shown.length} largest of ${series.length} series.`)];
}

function resultCards(result, query) {
  const { cols, rows, statement } = result;
  const keys = cols.length - query.measures.length;
  const cell = (value) => (value == null || typeof value === "string" ? value : JSON.stringify(value));
  const hasParameters = Object.keys(statement.params ?? {}).length > 0;
  return [
    query.measures.length > 0 && card(null, resultCharts(result, keys, query.timeDimensions.length > 0)),
    card(rows.length <= ROWS_LISTED ? counted(rows.length, "row") : `The first ${counted(ROWS_LISTED, "row")}`,
      table(cols, rows.slice(0, ROWS_LISTED).map((row) => row.map(cell)), [...cols.keys()].slice(keys))),
    card("SQL", html("pre", { class: "sql" }, statement.sql), hasParameters && html("p", { class: "faint" }, JSON.stringify(statement.params))),
    card("Query", html("pre", {}, JSON.stringify(query))),
  ];
}

// The address holds the time, its granularity, and each member that is ticked.
async function explorerPage(axis, granularity, ...chosen) {
  const meta = await request("api/v1/meta");
  const models = meta.models.filter((model) => model.has_semantic);
  if (!models.length) return html("div", { class: "page" }, card("No semantic model is applied", "Define measures under semantics/, then run `vulcan plan`."));
  const members = (test) => models.flatMap((model) => model.fields.filter(test).map((field) => ({ ...field, member: `${model.alias}.${field.name}` })));
  const boxes = (title, name, fields) => fields.length > 0 && [html("h3", {}, title), fields.map(({ member, description }) =>
    html("label", { title: description }, html("input", { type: "checkbox", name, value: member }), " ", member))];
  const options = (names) => names.map((name) => html("option", { value: name }, name));
  const choice = (title, names) => html("select", { "aria-label": title }, html("option", { value: "" }, "None"), options(names));
  const times = members((field) => field.is_time_column);
  const [metric, time] = [choice("Metric", meta.metrics.map((one) => one.name)), choice("Time", times.map((field) => field.member))];
  const grain = html("select", { "aria-label": "Granularity", hidden: "" });
  const output = html("div", { class: "page" });
  const picker = html("aside", {},
    meta.metrics.length > 0 && [html("h3", {}, "Start from a metric"), metric],
    boxes("Measures", "measures", members((field) => field.is_measure)),
    times.length > 0 && [html("h3", {}, "Over time"), time, html("p", {}, grain)],
    boxes("Dimensions", "dimensions", members((field) => field.is_dimension && !field.is_time_column)),
    boxes("Segments", "segments", members((field) => field.is_segment)));
  let latest;

  function offerGrains(wanted) {
    refill(grain, options(times.find((field) => field.member === time.value)?.time_granularities ?? []));
    Object.assign(grain, { value: wanted ?? "day", hidden: !time.value });
  }

  function pick(axis, granularity, members) {
    for (const box of picker.querySelectorAll("input")) box.checked = members.includes(box.value);
    time.value = times.some((field) => field.member === axis) ? axis : "";
    offerGrains(granularity);
  }

  const startFrom = ({ measure, time, granularity, segments }) => pick(time?.member, granularity, [measure.member, ...segments]);

  async function ask() {
    const ticked = (name) => [...picker.querySelectorAll(`[name=${name}]:checked`)].map((box) => box.value);
    const timeDimensions = time.value ? [{ dimension: time.value, granularity: grain.value }] : [];
    const query = { measures: ticked("measures"), dimensions: ticked("dimensions"), timeDimensions, segments: ticked("segments"), limit: ROWS_ASKED };
    if (time.value) query.order = { [time.value]: "desc" };
    latest = query;
    if (!query.measures.length && !query.dimensions.length) return refill(output, card(null, faint("Pick a measure, and dimensions to split it by.")));
    refill(output, card(null, faint("Running…")));
    const cards = await answer(query, () => latest === query)
      .then((result) => result && resultCards(result, query), (error) => card(null, failure(error.message)));
    if (latest === query) refill(output, cards);
  }

  picker.addEventListener("change", ({ target }) => {
    if (target !== metric) metric.value = "";
    if (target === time) offerGrains();
    if (metric.value) startFrom(meta.metrics.find((one) => one.name === metric.value));
    const members = [...picker.querySelectorAll(":checked[name]")].map((box) => box.value);
    history.replaceState(null, "", address("explorer", time.value || "-", grain.value || "-", ...members));
    ask();
  });
  pick(axis, granularity, chosen);
  ask();
  return html("div", { class: "split" }, picker, output);
}
