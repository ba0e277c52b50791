// Steers the images by mouse, finger and keyboard.

import { clamp } from "./text.js";

const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOMS = { "+": 2, "=": 2, "-": 0.5, "−": 0.5, 0: 0 };

const isShortcut = (e) => e.ctrlKey || e.metaKey || e.altKey;

export function listenToPointer(panel, view) {
  const { canvas } = panel;
  let drag = null;
  let dragged = false;
  let chosenBefore = null; // the click that may be the first of a double one
  canvas.onpointerdown = (e) => {
    dragged = false;
    if (e.button !== 0 || !panel.image) return;
    drag = { from: [e.offsetX, e.offsetY], x: view.x, y: view.y };
    canvas.setPointerCapture(e.pointerId);
  };
  canvas.onpointermove = (e) => {
    panel.pointer = [e.offsetX, e.offsetY];
    if (drag && panel.image) {
      const [dx, dy] = [e.offsetX - drag.from[0], e.offsetY - drag.from[1]];
      dragged ||= Math.hypot(dx, dy) > (e.pointerType === "touch" ? 10 : 3);
      const { scale } = panel.geometry();
      const { rows, cols } = panel.shape;
      if (dragged) panel.moveTo(drag.x - dx / scale / cols, drag.y - dy / scale / rows);
    }
    panel.readOut();
  };
  canvas.onpointerup = () => { drag = null; };
  canvas.onclick = (e) => {
    if (e.detail > 1) return;
    chosenBefore = view.chosen;
    const pixel = !dragged && panel.pixelAt([e.offsetX, e.offsetY]);
    if (pixel) view.choose(pixel);
  };
  canvas.ondblclick = () => {
    view.choose(chosenBefore);
    panel.zoom(0);
  };
  canvas.onpointercancel = canvas.onpointerleave = () => {
    drag = null;
    panel.pointer = null;
    panel.readOut();
  };
  canvas.addEventListener("wheel", (e) => {
    const at = [e.offsetX, e.offsetY];
    if (!panel.pixelAt(at) || (view.zoom === 1 && e.deltaY >= 0)) return; // the page scrolls
    e.preventDefault();
    panel.zoom(2 ** clamp(-e.deltaY / (e.deltaMode ? 6 : 240), -1, 1), at);
  }, { passive: false });
}

// The arrows move the chosen pixel. If there is none, the first takes the one in the middle.
export function listenToArrows(panel, view) {
  panel.canvas.onkeydown = (e) => {
    if (!STEPS[e.key] || isShortcut(e) || !panel.image) return;
    e.preventDefault();
    const { rows, cols } = panel.shape;
    const [dx, dy] = STEPS[e.key].map((step) => step * (e.shiftKey ? 10 : 1));
    const { x, y } = view.chosen
      ? { x: view.chosen.x + dx, y: view.chosen.y + dy }
      : { x: Math.floor(view.x * cols), y: Math.floor(view.y * rows) };
    // Not view.choose: a held key would ask for the histogram of every pixel on its way.
    view.chosen = { x: clamp(x, 0, cols - 1), y: clamp(y, 0, rows - 1) };
    panel.pointer = null;
    panel.reveal(view.chosen);
  };
}

// The images zoom together, so these keys work anywhere but in a field.
export function listenToZoomKeys(panels) {
  addEventListener("keydown", (e) => {
    if (!(e.key in ZOOMS) || isShortcut(e) || e.target.matches("input[type=text], select")) return;
    const shown = panels.filter((panel) => panel.image && panel.root.offsetParent);
    const pointed = shown.find((panel) => panel.pixelAt(panel.pointer));
    const panel = pointed ?? shown.find(({ root }) => root.contains(e.target)) ?? shown[0];
    panel?.zoom(ZOOMS[e.key], pointed?.pointer);
  });
}
