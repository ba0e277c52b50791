// An image with axes, a colour bar, zoom and the value under the pointer.

import { css, paint } from "./paint.js";
import { listenToArrows, listenToPointer, listenToZoomKeys } from "./steer.js";
import { clamp, colour, FONT, parseNumber, rounded, setText, short, ticks } from "./text.js";

const MARGIN = { left: 48, right: 78, top: 6, bottom: 32 };

// What all images share, so that they show the same pixels: the zoom, its middle as a share of the detector,
// and the chosen pixel.
export const view = {
  zoom: 1, x: 0.5, y: 0.5, chosen: null, clusterSize: 3,
  onChoose() {},
  choose(pixel) {
    this.chosen = pixel;
    this.onChoose();
    redrawAll();
  },
};
const panels = [];
export const redrawAll = () => panels.forEach((panel) => panel.redraw());
listenToZoomKeys(panels);

export class ImagePanel {
  // style has colours, unit, decimals, peaks, and limits(image), which gives the automatic ones.
  // It may have blank, the word for a pixel with no value.
  constructor(root, style) {
    Object.assign(this, { root, style, image: null, pointer: null, limits: [0, 1] });
    root.append(document.getElementById("image-panel").content.cloneNode(true));
    if (!style.peaks) root.querySelectorAll(".frame-only").forEach((part) => part.remove());
    this.pause = root.querySelector("[data-do=pause]");
    this.canvas = root.querySelector("canvas");
    root.querySelector("h2").textContent = this.canvas.ariaLabel = root.dataset.title;
    this.dots = document.createElement("canvas");
    this.inputs = Object.fromEntries([...root.querySelectorAll("input")].map((input) => [input.name, input]));
    panels.push(this);
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    this.listenToBars();
    listenToPointer(this, view);
    listenToArrows(this, view);
    // A screen reader speaks the readout only of the image that has the focus.
    const readout = root.querySelector(".readout");
    this.canvas.onfocus = () => { readout.ariaLive = "polite"; };
    this.canvas.onblur = () => { readout.ariaLive = "off"; };
  }

  // Without an image, the panel shows the text `instead`.
  show(image, note = "", instead = "No data yet") {
    this.image = image;
    if (image) {
      // An image may have several values along a pixel's side. The axes and the view count the detector's pixels.
      this.fine = image.zoom ?? 1;
      this.shape = { rows: image.rows / this.fine, cols: image.cols / this.fine };
    }
    this.root.querySelector(".empty").hidden = image !== null;
    setText(this.root.querySelector(".empty"), instead);
    setText(this.root.querySelector(".note"), note);
    this.autoLimits();
    this.redraw();
  }

  autoLimits() {
    const { lo, hi, auto } = this.inputs;
    if (!this.image || !auto.checked || [lo, hi].includes(document.activeElement)) return;
    const [low, high] = this.style.limits(this.image).map((v) => Number(rounded(v, 3)));
    this.limits = [low, high > low ? high : low + 1];
    [lo.value, hi.value] = this.limits;
    hi.ariaInvalid = false;
  }

  listenToBars() {
    const { lo, hi, auto, marks } = this.inputs;
    lo.oninput = hi.oninput = () => {
      auto.checked = false;
      const limits = [parseNumber(lo.value), parseNumber(hi.value)];
      const valid = limits[0] < limits[1];
      hi.ariaInvalid = !valid;
      if (valid) this.limits = limits;
      this.redraw();
    };
    auto.onchange = () => {
      this.autoLimits();
      this.redraw();
    };
    if (marks) marks.onchange = () => this.redraw();
    const button = (name) => this.root.querySelector(`[data-do=${name}]`);
    button("in").onclick = () => this.zoom(2);
    button("out").onclick = () => this.zoom(0.5);
    button("fit").onclick = () => this.zoom(0);
    button("wide").onclick = () => {
      button("wide").ariaPressed = this.root.classList.toggle("wide");
    };
  }

  // Keeps what lies at a point of the canvas in its place, or else the chosen pixel in sight.
  zoom(factor, at) {
    if (!this.image) return;
    const { rows, cols } = this.shape;
    const before = at && this.position(at);
    view.zoom = clamp(view.zoom * factor, 1, Math.max(rows / 8, cols / 8, 1));
    this.moveTo(view.x, view.y);
    if (!at) {
      if (view.chosen) this.reveal(view.chosen);
      return;
    }
    const after = this.position(at);
    this.moveTo(view.x + (before.x - after.x) / cols, view.y + (before.y - after.y) / rows);
  }

  // Moves a pixel to the middle, unless it is in sight.
  reveal({ x, y }) {
    const g = this.geometry();
    const seen = x >= g.x && x + 1 <= g.x + g.w / g.scale &&
      y >= g.y && y + 1 <= g.y + g.h / g.scale;
    if (seen) redrawAll();
    else this.moveTo((x + 0.5) / this.shape.cols, (y + 0.5) / this.shape.rows);
  }

  moveTo(x, y) {
    const { w, h, scale } = this.geometry();
    const [halfX, halfY] = [w / scale / this.shape.cols / 2, h / scale / this.shape.rows / 2];
    view.x = clamp(x, halfX, 1 - halfX);
    view.y = clamp(y, halfY, 1 - halfY);
    redrawAll();
  }

  // The image's box on the canvas, the dots for each pixel, and the detector's x and y at the box's corner.
  geometry() {
    const { rows, cols } = this.shape;
    const roomX = Math.max(this.canvas.clientWidth - MARGIN.left - MARGIN.right, 1);
    const roomY = Math.max(this.canvas.clientHeight - MARGIN.top - MARGIN.bottom, 1);
    const scale = Math.min(roomX / cols, roomY / rows) * view.zoom;
    const [w, h] = [Math.min(roomX, cols * scale), Math.min(roomY, rows * scale)];
    const corner = (middle, seen, all) => Math.max(Math.min(middle * all - seen / 2, all - seen), 0);
    return {
      left: Math.round(MARGIN.left + (roomX - w) / 2), top: Math.round(MARGIN.top + (roomY - h) / 2), w, h, scale,
      x: corner(view.x, w / scale, cols), y: corner(view.y, h / scale, rows),
    };
  }

  position([px, py]) {
    const g = this.geometry();
    const inside = px >= g.left && px < g.left + g.w && py >= g.top && py < g.top + g.h;
    return { x: g.x + (px - g.left) / g.scale, y: g.y + (py - g.top) / g.scale, inside };
  }

  // The column and the row at a point of the canvas, with `fine` of them to a pixel.
  pixelAt(point, fine = 1) {
    const p = point && this.image && this.position(point);
    return p?.inside ? { x: Math.floor(p.x * fine), y: Math.floor(p.y * fine) } : null;
  }

  // Gives the value under the pointer, or else that of the chosen pixel: a finger does not hover.
  readOut() {
    const { image, fine, style } = this;
    const value = (v) => `${v.toFixed(style.decimals)} ${style.unit}`;
    const mark = (v) => (v === Infinity ? "saturated" : style.blank ?? "masked");
    const line = (x, y, v) => `x ${x}, y ${y}: ${Number.isFinite(v) ? value(v) : mark(v)}`;
    const p = this.pixelAt(this.pointer, fine);
    let text = "";
    if (p) {
      const [x, y] = [p.x, p.y].map((at) => Number((at / fine).toFixed(3)));
      text = line(x, y, image.values[p.y * image.cols + p.x]);
    } else if (image && view.chosen) {
      text = line(view.chosen.x, view.chosen.y, this.sumOf(view.chosen));
    }
    setText(this.root.querySelector(".readout"), text);
  }

  // Adds the values that lie in one of the detector's pixels.
  sumOf({ x, y }) {
    const { image, fine } = this;
    let sum = 0;
    for (let row = y * fine; row < (y + 1) * fine; row++) {
      for (let col = x * fine; col < (x + 1) * fine; col++) {
        sum += image.values[row * image.cols + col];
      }
    }
    return sum;
  }

  redraw() {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = 0;
      if (this.image) this.draw();
      this.readOut();
    });
  }

  draw() {
    const { canvas } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const c = canvas.getContext("2d");
    const g = this.geometry();
    c.scale(devicePixelRatio, devicePixelRatio);
    c.save();
    c.beginPath();
    c.rect(g.left, g.top, g.w, g.h);
    c.clip();
    this.drawValues(c, { ...g, x: g.x * this.fine, y: g.y * this.fine, scale: g.scale / this.fine });
    this.drawMarks(c, g);
    c.restore();
    c.font = FONT;
    c.fillStyle = colour("dim");
    this.drawAxes(c, g);
    this.drawColourBar(c, g);
  }

  drawValues(c, g) {
    const { image, style, dots } = this;
    const part = { x: Math.floor(g.x), y: Math.floor(g.y) };
    part.w = Math.min(Math.ceil(g.x + g.w / g.scale), image.cols) - part.x;
    part.h = Math.min(Math.ceil(g.y + g.h / g.scale), image.rows) - part.y;
    const density = g.scale * devicePixelRatio;
    const k = Math.max((style.peaks ? Math.ceil : Math.floor)(1 / density), 1);
    const painted = paint(image, part, k, style.peaks, style.colours, ...this.limits);
    [dots.width, dots.height] = [painted.width, painted.height];
    dots.getContext("2d").putImageData(painted, 0, 0);
    c.imageSmoothingEnabled = density * k < 1; // or whole rows would be left out
    c.drawImage(dots, g.left + (part.x - g.x) * g.scale, g.top + (part.y - g.y) * g.scale, dots.width * k * g.scale, dots.height * k * g.scale);
  }

  drawMarks(c, g) {
    const box = (x, y, side) => {
      const [px, py] = [(x + 0.5 - g.x) * g.scale, (y + 0.5 - g.y) * g.scale];
      if (px < -side || py < -side || px > g.w + side || py > g.h + side) return;
      c.strokeRect(g.left + px - side / 2, g.top + py - side / 2, side, side);
    };
    if (this.inputs.marks?.checked) {
      const { centres } = this.image;
      const side = Math.max(view.clusterSize * g.scale, 5);
      // The boxes fade where they crowd, or they would hide what they mark.
      const covered = (centres.length * 2 * side) / (this.image.values.length * g.scale ** 2);
      c.strokeStyle = `rgb(79 216 232 / ${clamp(0.07 / covered, 0.12, 0.9)})`;
      for (let i = 0; i < centres.length; i += 2) box(centres[i], centres[i + 1], side);
    }
    if (!view.chosen) return;
    for (const [stroke, width] of [["#000", 3.5], ["#fff", 1.5]]) {
      Object.assign(c, { strokeStyle: stroke, lineWidth: width });
      box(view.chosen.x, view.chosen.y, Math.max(g.scale + 3, 9));
    }
  }

  drawAxes(c, g) {
    const centres = (from, length) => ticks(from - 0.5, from + length / g.scale - 0.5, length / 50, 1);
    Object.assign(c, { textAlign: "center", textBaseline: "top" });
    for (const x of centres(g.x, g.w)) {
      const px = Math.round(g.left + (x + 0.5 - g.x) * g.scale);
      c.fillRect(px, g.top + g.h, 1, 4);
      c.fillText(x, px, g.top + g.h + 6);
    }
    c.fillText("x (column)", g.left + g.w / 2, g.top + g.h + 20);
    Object.assign(c, { textAlign: "right", textBaseline: "middle" });
    for (const y of centres(g.y, g.h)) {
      const py = Math.round(g.top + (y + 0.5 - g.y) * g.scale);
      c.fillRect(g.left - 4, py, 4, 1);
      c.fillText(y, g.left - 6, py);
    }
    upright(c, "y (row)", g.left - 40, g.top + g.h / 2);
  }

  drawColourBar(c, g) {
    const [lo, hi] = this.limits;
    const h = Math.max(g.h, 100);
    const [left, top] = [Math.round(g.left + g.w + 8), g.top + (g.h - h) / 2];
    Object.assign(c, { textAlign: "left", textBaseline: "middle" });
    for (const v of ticks(lo, hi, h / 40, 10 ** -this.style.decimals)) {
      const py = Math.round(top + (h - 1) * (1 - (v - lo) / (hi - lo)));
      c.fillRect(left + 11, py, 3, 1);
      c.fillText(short(v), left + 17, py);
    }
    upright(c, this.style.unit, left + 58, top + h / 2);
    const shades = c.createLinearGradient(0, top + h, 0, top);
    this.style.colours.forEach((shade, i) => shades.addColorStop(i / 255, css(shade)));
    c.fillStyle = shades;
    c.fillRect(left, top, 11, h);
  }
}

function upright(c, text, x, y) {
  c.save();
  c.translate(x, y);
  c.rotate(-Math.PI / 2);
  c.textAlign = "center";
  c.fillText(text, 0, 0);
  c.restore();
}
