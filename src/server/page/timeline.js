// Plans and runs, and what one of them did.

const OPERATIONS_AT_ONCE = 100;
const MOST_BARS = 40;

function overview(events) {
  const trace = {
    x: events.map((event) => new Date(event.start_ts).toISOString().slice(0, -1)),
    y: events.map((event) => event.kind),
    text: events.map((event) => label(`${event.kind} ${event.run_id}: ${event.outcome}`)),
    customdata: events.map((event) => event.run_id),
    hoverinfo: "x+text",
    mode: "markers",
    marker: { size: 13, color: events.map((event) => colour(toneOf(event.outcome))) },
  };
  const layout = { height: 150, xaxis: { type: "date" }, yaxis: { type: "category" } };
  return chart([trace], layout, (id) => (location.hash = address("timeline", id)));
}

function slowest(runs, start) {
  const longest = new Set([...runs].sort((a, b) => b.seconds - a.seconds).slice(0, MOST_BARS));
  const shown = runs.filter((run) => longest.has(run));
  const trace = {
    type: "bar",
    orientation: "h",
    y: shown.map((run) => label(run.model)),
    x: shown.map((run) => run.seconds),
    base: shown.map((run) => (Date.parse(run.started_at) - Date.parse(start)) / 1000),
    hovertext: shown.map((run) => duration(run.seconds * 1000)),
    hoverinfo: "y+text",
    marker: { color: shown.map((run) => colour(toneOf(run.outcome))) },
  };
  const layout = { height: 76 + 22 * shown.length, xaxis: { ticksuffix: " s", rangemode: "tozero" }, yaxis: { type: "category", autorange: "reversed" } };
  return [runs.length > MOST_BARS && faint(`The ${MOST_BARS} slowest:`), chart([trace], layout)];
}

function failingRows(samples) {
  return samples?.length > 0 && table(Object.keys(samples[0]), samples.map(Object.values));
}

function problems(account) {
  const ofModels = account.models.flatMap((run) => [
    run.error && [html("h3", {}, modelLink(run.model)), failure(run.error)],
    run.audits.filter((audit) => audit.failing_rows > 0).map((audit) => [
      html("h3", {}, `The audit ${audit.name} found ${counted(audit.failing_rows, "row")} in ${run.model}${audit.blocking ? "" : ", and does not block"}`),
      failingRows(audit.samples),
    ]),
  ]);
  const ofChecks = account.checks.map((found) => found.checks.filter((check) => check.outcome !== "pass").map((check) => [
    html("h3", {}, modelLink(found.model), `: the check ${check.name}`),
    html("p", {}, outcomeLabel(check.outcome), ": ", check.message),
    failingRows(check.samples),
  ]));
  const general = account.error && !account.models.some((run) => run.error) && failure(account.error);
  const all = [general, ofModels, ofChecks].flat(Infinity).filter(Boolean);
  return all.length > 0 && card("Errors and failing rows", all);
}

async function operation(id) {
  const account = await request(`page/operations/${encodeURIComponent(id)}`);
  const row = (run) => [modelLink(run.model), outcomeLabel(run.outcome), run.rows.toLocaleString("en"), size(run.bytes), duration(run.seconds * 1000)];
  const took = account.finished_at && duration(Date.parse(account.finished_at) - Date.parse(account.started_at));
  return [
    card(null, html("h1", {}, `${account.kind} ${account.id}`), html("p", {}, account.summary),
      facts({ Outcome: outcomeLabel(account.outcome), Environment: account.environment, "Started (UTC)": moment(account.started_at), Took: took, "Execution time": moment(account.execution_time) })),
    problems(account),
    account.models.length > 0 &&
      card("Models", slowest(account.models, account.started_at), table(["Model", "Outcome", "Rows", "Size", "Time"], account.models.map(row), [2, 3, 4])),
  ];
}

async function timelinePage(chosen) {
  const [events, list, plot] = [[], html("div", { class: "list" }), card(null)];

  async function more() {
    const before = events.length ? `&end_ts=${events.at(-1).start_ts - 1}` : "";
    const page = await request(`api/v1/activity/timeline?limit=${OPERATIONS_AT_ONCE}${before}`);
    events.push(...page.events);
    chosen ??= events[0]?.run_id;
    const link = (event) => html("a", { href: address("timeline", event.run_id), "aria-current": event.run_id === chosen, title: event.outcome },
      html("span", { class: "outcome", style: `--tone: var(${toneOf(event.outcome)})` }, `${event.kind} ${event.run_id}`), faint(moment(event.start_ts)));
    refill(list, events.map(link), page.pagination.has_more && html("button", { onclick: more }, "Older"));
    refill(plot, events.length ? overview(events) : faint("Nothing has been planned or run yet."));
  }

  await more();
  const detail = chosen && (await operation(chosen).catch((error) => card(null, failure(error.message))));
  return html("div", { class: "split" }, html("aside", {}, html("h2", {}, "Plans and runs"), list), html("div", { class: "page" }, plot, detail));
}
