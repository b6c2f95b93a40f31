// The graph of models. Each node comes with its rank and its order there; a part of the graph keeps both, and closes up.

const NODE = { width: 210, head: 42, row: 20, across: 70, down: 16, letters: 26 };
// A larger graph is cut down to what a choice reaches, where a smaller one is only dimmed.
const SMALL_GRAPH = 30;
const MOST_WITH_LANES = 200;
const MOST_LISTED = 200;
const MOST_COLUMNS_DRAWN = 30;
const KIND_TONES = { FILE: "--edge", EXTERNAL: "--edge", SEED: "--good", VIEW: "--violet", EMBEDDED: "--violet", FULL: "--blue" };

const clipped = (text, most) => (text.length > most ? `${text.slice(0, most / 2 - 1)}…${text.slice(-most / 2)}` : text);

// A node's edges share a lane through each rank that they cross: behind another node, they would seem to end there.
function addLanes(ranks, shown) {
  for (const box of shown) {
    const last = Math.max(...shown.filter((other) => other.node.parents.includes(box.node.id)).map((child) => child.node.rank));
    for (const [rank, boxes] of ranks) {
      if (rank <= box.node.rank || rank >= last) continue;
      box.lanes.push({ node: box.node, height: 0 });
      boxes.push(box.lanes.at(-1));
    }
  }
}

function placed(shown) {
  const ranks = grouped(shown.sort((a, b) => a.node.rank - b.node.rank), (box) => box.node.rank);
  for (const box of shown) Object.assign(box, { lanes: [], height: NODE.head + box.columns.length * NODE.row + (box.columns.length ? 4 : 0) });
  if (shown.length <= MOST_WITH_LANES) addLanes(ranks, shown);
  let height = NODE.head;
  [...ranks.values()].forEach((boxes, position) => {
    boxes.sort((a, b) => a.node.order - b.node.order);
    const total = boxes.reduce((sum, box) => sum + box.height + NODE.down, -NODE.down);
    let y = -total / 2;
    for (const box of boxes) {
      Object.assign(box, { x: position * (NODE.width + NODE.across), y });
      y += box.height + NODE.down;
    }
    height = Math.max(height, total);
  });
  return { width: Math.max(1, ranks.size) * (NODE.width + NODE.across) - NODE.across, height };
}

function curve(from, fromY, to, toY) {
  const stops = [{ x: from.x, y: from.y + fromY }, ...from.lanes.filter((lane) => lane.x < to.x), { x: to.x, y: to.y + toY }];
  const bend = ({ x, y }, before) => {
    const [edge, pull] = [stops[before].x + NODE.width, NODE.across * 0.6];
    return `H${edge}C${edge + pull} ${stops[before].y} ${x - pull} ${y} ${x} ${y}`;
  };
  return `M${from.x + NODE.width} ${stops[0].y}${stops.slice(1).map(bend).join("")}`;
}

function drawnNode({ node, columns, x, y, height, isChosen, isDim }, lit) {
  const column = (position, row) => {
    const { name, type } = node.columns[position];
    const top = NODE.head + row * NODE.row;
    return svg("a", { href: address("dag", node.name, name), class: `column ${lit.has(columnKey([node.id, position])) ? "lit" : ""}` },
      svg("title", {}, `${name} ${type}`),
      svg("rect", { x: 5, y: top, width: NODE.width - 7, height: NODE.row }),
      svg("text", { x: 14, y: top + 14 }, clipped(name, NODE.letters)));
  };
  const tone = `var(${KIND_TONES[node.kind] ?? "--warn"})`;
  return svg("g", { class: `node ${isChosen ? "chosen" : ""} ${isDim ? "dim" : ""}`, transform: `translate(${x} ${y})`, style: `--tone: ${tone}` },
    svg("a", { href: address("dag", node.name) },
      svg("title", {}, node.name),
      svg("rect", { class: "box", width: NODE.width, height, rx: 5 }),
      svg("rect", { width: 4, height, rx: 2, style: "fill: var(--tone)" }),
      svg("text", { class: "name", x: 14, y: 18 }, clipped(node.name, NODE.letters - 4)),
      svg("text", { class: "kind", x: 14, y: 33 }, node.kind)),
    columns.map(column));
}

function drawnEdges(boxes, lit) {
  const [plain, dim, bright] = [[], [], []];
  const middle = (box, column) => NODE.head + (box.columns.indexOf(column) + 0.5) * NODE.row;
  for (const box of boxes.values()) {
    for (const from of box.node.parents.map((parent) => boxes.get(parent)).filter(Boolean)) {
      (lit.size || box.isDim || from.isDim ? dim : plain).push(curve(from, NODE.head / 2, box, NODE.head / 2));
    }
    for (const column of box.columns.filter((column) => lit.has(columnKey([box.node.id, column])))) {
      for (const [from, input] of box.node.columns[column].inputs.filter((input) => lit.has(columnKey(input)))) {
        bright.push(curve(boxes.get(from), middle(boxes.get(from), input), box, middle(box, column)));
      }
    }
  }
  const path = (kind, curves) => svg("path", { class: `edge ${kind}`, d: curves.join("") });
  return [path("dim", dim), path("", plain), path("lit", bright)];
}

function searchResults(nodes, text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (...texts) => words.every((word) => texts.some((text) => text?.toLowerCase().includes(word)));
  const models = nodes.filter((node) => matches(node.name, node.description, ...node.tags));
  const isNamed = (node) => matches(node.name);
  const found = [...models.filter(isNamed), ...models.filter((node) => !isNamed(node))].map((node) => [node]);
  for (const node of words.length ? nodes.filter((node) => !isNamed(node)) : []) {
    found.push(...node.columns.filter((column) => matches(`${node.name}.${column.name}`)).map((column) => [node, column]));
  }
  const link = ([node, column]) =>
    html("a", { href: address("dag", node.name, column?.name) }, html("span", {}, node.name, column && html("b", {}, "." + column.name)));
  const rest = found.length - MOST_LISTED;
  return [found.slice(0, MOST_LISTED).map(link), rest > 0 && faint(`and ${rest} more`), !found.length && faint("Nothing matches.")];
}

function chosenPanel(nodes, node, column, hasPages) {
  const links = (title, pairs) => pairs.length > 0 && [html("h3", {}, title), html("div", { class: "list" },
    pairs.map(([id, position]) => [nodes[id].name, nodes[id].columns[position]?.name])
      .map((names) => html("a", { href: address("dag", ...names) }, names.filter(Boolean).join("."))))];
  return [
    html("p", {}, html("a", { href: address("dag") }, "← All models")),
    html("h2", {}, node.name),
    node.description && html("p", {}, node.description),
    hasPages && node.kind !== "FILE" && html("p", {}, html("a", { href: address("model", node.name) }, "Open the model's page")),
    html("h3", {}, "Columns"),
    html("div", { class: "list" }, node.columns.map((own) =>
      html("a", { href: address("dag", node.name, own.name), "aria-current": own === column }, html("span", {}, own.name), faint(own.type)))),
    column && links("It decides the rows of", column.decides.map((id) => [id])),
    links("The rows are decided by", node.row_inputs),
  ];
}

// Returns a function that shows a model, a column of it, or with no name all.
function dagView(main, graph, hasPages) {
  const nodes = linked(graph.nodes);
  const [canvas, panel, count] = [zoomable(), html("div"), faint()];
  const search = html("input", { type: "search", placeholder: "Search models and columns", "aria-label": "Search" });
  const reach = html("select", { "aria-label": "How far to follow" },
    [[1, "1 step"], [2, "2 steps"], [4, "4 steps"], [Infinity, "All steps"]].map(([value, text]) => html("option", { value }, text)));
  reach.value = nodes.length > SMALL_GRAPH ? 2 : Infinity;
  const list = () => refill(panel, html("div", { class: "list" }, searchResults(nodes, search.value)));
  let [bounds, names] = [null, []];

  function show(name, columnName) {
    names = [name, columnName];
    const chosen = nodes.find((node) => node.name === name);
    const position = chosen?.columns.findIndex((column) => column.name === columnName) ?? -1;
    const lit = position < 0 ? new Map() : columnLineage(nodes, [chosen.id, position]);
    const related = lit.size ? new Set([...lit.values()].map(([id]) => id)) : chosen && relatives(nodes, chosen.id, +reach.value);
    const box = (node) => {
      const isDrawn = (column) => lit.has(columnKey([node.id, column])) || (node === chosen && column < MOST_COLUMNS_DRAWN);
      return { node, columns: [...node.columns.keys()].filter(isDrawn), isChosen: node === chosen, isDim: related && !related.has(node.id) };
    };
    const shown = nodes.map(box).filter((box) => !box.isDim || nodes.length <= SMALL_GRAPH);
    bounds = placed(shown);
    const boxes = new Map(shown.map((box) => [box.node.id, box]));
    refill(canvas.layer, drawnEdges(boxes, lit), shown.map((box) => drawnNode(box, lit)));
    const centre = chosen && { x: boxes.get(chosen.id).x + NODE.width / 2, y: boxes.get(chosen.id).y + NODE.head };
    canvas.fit(bounds, chosen ? 0.55 : 0, centre);
    const models = (some) => some.filter((node) => node.kind !== "FILE").length;
    const part = related ? `${models([...related].map((id) => nodes[id])).toLocaleString("en")} of ` : "";
    refill(count, part + counted(models(nodes), "model"), !chosen && nodes.length > MOST_WITH_LANES && ". Search for one, or zoom in.");
    reach.hidden = !chosen || lit.size > 0;
    if (chosen) refill(panel, chosenPanel(nodes, chosen, chosen.columns[position], hasPages));
    else list();
  }

  search.addEventListener("input", list);
  search.addEventListener("keydown", (event) => event.key === "Enter" && panel.querySelector(".list a")?.click());
  // A link to what is chosen already changes no address.
  panel.addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && show(...names));
  reach.addEventListener("change", () => show(...names));
  const button = (text, label, onclick) => html("button", { "aria-label": label, onclick }, text);
  const tools = html("div", { class: "tools" }, count, reach, button("+", "Zoom in", () => canvas.zoom(1.5)),
    button("−", "Zoom out", () => canvas.zoom(1 / 1.5)), button("Fit", "Fit", () => canvas.fit(bounds)));
  refill(main, html("div", { class: "split" }, html("aside", {}, search, panel), html("div", { class: "canvas" }, canvas.element, tools)));
  return show;
}
