// Which days of a model are built. All in UTC.

const DAY = 86400000;
const MONTHS_SHOWN = 12;
const DAY_STATES = { built: "built", partial: "partly built", stale: "stale: to be built again", missing: "due, and missing" };

const overlap = (spans, start) => spans.reduce((sum, [from, to]) => sum + Math.max(0, Math.min(to, start + DAY) - Math.max(from, start)), 0);

function dayState({ done, stale, due }, day) {
  if (overlap(stale, day) > 0) return "stale";
  if (overlap(done, day) > 0) return overlap(done, day) < DAY ? "partial" : "built";
  return overlap(due, day) > 0 ? "missing" : "";
}

// `number` counts months from the year 0.
function month(coverage, number) {
  const [first, next] = [number, number + 1].map((count) => new Date(0).setUTCFullYear(0, count, 1));
  const days = Array.from({ length: (next - first) / DAY }, (_, position) => {
    const [day, state] = [first + position * DAY, dayState(coverage, first + position * DAY)];
    const style = position === 0 && `grid-column: ${new Date(first).getUTCDay() || 7}`;
    return html("span", { class: `day ${state}`, style, title: `${moment(day).slice(0, 10)} ${DAY_STATES[state] ?? ""}` }, position + 1);
  });
  const title = new Date(first).toLocaleString("en", { month: "long", year: "numeric", timeZone: "UTC" });
  return html("section", { class: "month" }, html("h3", {}, title), html("div", {}, days));
}

function calendar(coverage) {
  const monthOf = (time) => new Date(time).getUTCFullYear() * 12 + new Date(time).getUTCMonth();
  const spans = [...coverage.done, ...coverage.due];
  if (!spans.length) return faint("No interval is due yet.");
  const first = monthOf(spans.reduce((least, [from]) => Math.min(least, from), Infinity));
  const last = monthOf(spans.reduce((most, [, to]) => Math.max(most, to), -Infinity) - 1);
  const element = html("div");
  const key = Object.entries(DAY_STATES).map(([state, text]) => [html("span", { class: `day ${state}` }), faint(` ${text}   `)]);

  function showFrom(start) {
    const count = Math.min(MONTHS_SHOWN, last - start + 1);
    const turn = (text, to) => html("button", { onclick: () => showFrom(to) }, text);
    refill(element,
      html("p", {}, key, start > first && turn("Earlier", Math.max(first, start - MONTHS_SHOWN)), " ", start + count <= last && turn("Later", start + count)),
      html("div", { class: "calendar" }, Array.from({ length: count }, (_, position) => month(coverage, start + position))));
  }

  // The last months that have rows, however long ago that is.
  showFrom(Math.max(first, (coverage.done.length ? monthOf(coverage.done.at(-1)[1] - 1) : last) - MONTHS_SHOWN + 1));
  return element;
}
