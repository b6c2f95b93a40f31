// Shows the page that the address names.

const main = document.querySelector("main");
const TABS = { dag: "Models", timeline: "Activity", explorer: "Metrics" };
const PAGES = new Map([["model", modelPage], ["timeline", timelinePage], ["explorer", explorerPage]]);
// Set while the graph is shown, so that a click in it needs no request.
let showInGraph = null;
let visit = 0;

function tokenForm() {
  const input = html("input", { type: "password", "aria-label": "Token", pattern: "[ -~]+", required: "" });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value);
    follow();
  };
  return card("This server needs its token", sessionStorage.getItem("token") && failure("That was not the token."),
    html("form", { onsubmit }, input, " ", html("button", {}, "Open")), html("p", { class: "faint" }, "It is `api.token` in the config. This tab keeps it until it is closed."));
}

async function follow() {
  const [page, ...names] = addressParts();
  const [own, tab] = [++visit, Object.hasOwn(TABS, page) ? page : "dag"];
  refill(document.querySelector("nav"), Object.entries(TABS).map(([name, text]) => html("a", { href: address(name), "aria-current": name === tab }, text)));
  if (!PAGES.has(page) && showInGraph) return showInGraph(...names);
  showInGraph = null;
  try {
    const [product, content] = await Promise.all([request("page/product"), PAGES.has(page) ? PAGES.get(page)(...names) : request("page/graph")]);
    if (own !== visit) return;
    refill(document.getElementById("project"), `${product.name} · ${product.environment}`);
    if (PAGES.has(page)) return void refill(main, content).scrollTo(0, 0);
    showInGraph = dagView(main, content, true);
    showInGraph(...names);
  } catch (error) {
    if (own === visit) refill(main, html("div", { class: "page" }, error instanceof NeedsToken ? tokenForm() : card(null, failure(error.message))));
  }
}

addEventListener("hashchange", follow);
follow();
