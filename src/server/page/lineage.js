// Walks of the graph. A column is the pair of its node's position and its own.

const columnKey = ([node, column]) => `${node}.${column}`;

function linked(nodes) {
  nodes.forEach((node, id) => {
    Object.assign(node, { id, children: [] });
    node.columns.forEach((column) => Object.assign(column, { outputs: [], decides: [] }));
  });
  for (const node of nodes) {
    node.parents.forEach((parent) => nodes[parent].children.push(node.id));
    node.row_inputs.forEach(([from, input]) => nodes[from].columns[input].decides.push(node.id));
    node.columns.forEach((column, position) => {
      column.inputs.forEach(([from, input]) => nodes[from].columns[input].outputs.push([node.id, position]));
    });
  }
  return nodes;
}

// What lies within `steps` of `start` in one direction, by key.
function reached(start, next, key, steps = Infinity) {
  const found = new Map([[key(start), start]]);
  for (let edge = [start]; edge.length && steps > 0; steps--) {
    edge = edge.flatMap(next).filter((item) => !found.has(key(item)) && found.set(key(item), item));
  }
  return found;
}

function relatives(nodes, id, steps) {
  const along = (side) => reached(id, (node) => nodes[node][side], (node) => node, steps).keys();
  return new Set([...along("parents"), ...along("children")]);
}

function columnLineage(nodes, start) {
  const along = (side) => reached(start, ([node, column]) => nodes[node].columns[column][side], columnKey);
  return new Map([...along("inputs"), ...along("outputs")]);
}
