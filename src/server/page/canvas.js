// A drawing that can be dragged and zoomed.

// Below this scale no label can be read, so nodes are drawn as plain blocks.
const READABLE_SCALE = 0.3;

function zoomable() {
  const layer = svg("g");
  const element = svg("svg", { role: "group", "aria-label": "The graph of models" }, layer);
  let view = { x: 0, y: 0, scale: 1 };
  let drag = null;

  function show(next) {
    view = next;
    layer.setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.scale})`);
    layer.classList.toggle("far", view.scale < READABLE_SCALE);
  }

  function zoom(factor, x = element.clientWidth / 2, y = element.clientHeight / 2) {
    const scale = Math.min(2.5, Math.max(0.002, view.scale * factor));
    show({ x: x - ((x - view.x) * scale) / view.scale, y: y - ((y - view.y) * scale) / view.scale, scale });
  }

  // Shows all of `bounds`, or if that would be smaller than `least`, what is around `centre`.
  function fit({ width, height }, least = 0, centre = null) {
    const whole = Math.min(1.1, (element.clientWidth - 40) / width, (element.clientHeight - 90) / height);
    const scale = Math.max(whole, least, 0.002);
    const { x, y } = scale > whole && centre ? centre : { x: width / 2, y: 0 };
    show({ x: element.clientWidth / 2 - x * scale, y: element.clientHeight / 2 + 15 - y * scale, scale });
  }

  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    const { left, top } = element.getBoundingClientRect();
    zoom(Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
  }, { passive: false });
  element.addEventListener("dragstart", (event) => event.preventDefault());
  element.addEventListener("pointerdown", (event) => (drag = { x: event.clientX, y: event.clientY, from: view }));
  element.addEventListener("pointermove", (event) => {
    if (!drag || !event.buttons) return;
    const [right, down] = [event.clientX - drag.x, event.clientY - drag.y];
    if (Math.hypot(right, down) < 4) return;
    // With the pointer captured, the end of a drag is no click on a node.
    element.setPointerCapture(event.pointerId);
    show({ ...view, x: drag.from.x + right, y: drag.from.y + down });
  });
  element.addEventListener("pointerup", () => (drag = null));
  return { element, layer, zoom, fit };
}
