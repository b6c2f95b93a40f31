// Starts the graph that `vulcan dag` wrote into the file.

const graph = JSON.parse(document.getElementById("graph").textContent);
const show = dagView(document.querySelector("main"), graph, false);
const follow = () => show(...addressParts().slice(1));
refill(document.getElementById("project"), graph.project);
addEventListener("hashchange", follow);
follow();
