// The histograms and the rates, drawn by uPlot.

import { colour, count, FONT, rate, rounded, setText, short } from "./text.js";

const axis = (label, more) => ({
  label, font: FONT, labelFont: FONT, labelSize: 15, stroke: colour("dim"), gap: 3,
  grid: { stroke: colour("line"), width: 1 }, ticks: { stroke: colour("line"), width: 1, size: 4 },
  values: (_, splits) => splits.map((v) => (v === null ? "" : short(v))), ...more,
});
const sizeOf = (box) => ({ width: box.clientWidth, height: box.clientHeight });
const fromZero = (_, __, max) => [0, Math.max(max ?? 0, 1) * 1.08];

export class CountsPanel {
  // While `picks` says so, a drag gives a window to `onPick` and does not zoom.
  constructor(root, labels, stroke, { picks = () => false, onPick } = {}) {
    Object.assign(this, { root, labels, stroke, picks, onPick, counts: null, zoomed: null, picked: null, unit: "ADU", data: [[], []] });
    this.box = root.querySelector(".view");
    this.log = root.querySelector("[name=log]");
    this.log.onchange = () => this.build();
    root.querySelector("[data-do=fit]").onclick = this.box.ondblclick = () => this.zoom(null);
    new ResizeObserver(() => this.plot.setSize(sizeOf(this.box))).observe(this.box);
    this.build();
  }

  build() {
    const log = this.log.checked;
    const decades = (_, splits) => splits.map((v) => (v >= 1 && Number.isInteger(Math.log10(v)) ? v : null));
    const whole = (_, splits) => splits.map((v) => (Number.isInteger(v) ? v : null));
    const filter = log ? decades : whole;
    const y = axis(this.labels.y, { size: 44, space: 26, filter });
    y.grid.filter = y.ticks.filter = filter;
    this.plot?.destroy();
    this.plot = new uPlot({
      ...sizeOf(this.box), padding: [8, 18, 0, 4], legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: true, setScale: false, dist: 4 }, bind: { dblclick: () => null } },
      scales: {
        x: { time: false, range: () => this.zoomed ?? this.occupied() },
        y: log ? { distr: 3, range: (_, __, max) => [0.5, Math.max(max ?? 0, 5) * 2] } : { range: fromZero },
      },
      axes: [axis(`${this.labels.x} (${this.unit})`, { size: 22 }), y],
      series: [{}, {
        stroke: this.stroke, fill: `${this.stroke}30`, width: 1.25, points: { show: false },
        paths: uPlot.paths.stepped({ align: 1 }),
      }],
      hooks: {
        setCursor: [() => this.readOut()],
        draw: [(u) => this.drawMarks(u)],
        setSelect: [(u) => {
          const { left, width } = u.select;
          const range = [u.posToVal(left, "x"), u.posToVal(left + width, "x")];
          if (width > 0 && this.picks()) this.onPick(range);
          else if (width > 0) this.zoom(range);
          u.setSelect({ width: 0, height: 0 }, false);
        }],
      },
    }, this.data, this.box);
  }

  // Shades the run's windows and the picked one, and marks the main line with its FWHM.
  drawMarks(u) {
    const { ctx, bbox } = u;
    const x = (v) => u.valToPos(v, "x", true);
    const band = ([lo, hi], fill, height = bbox.height) => {
      ctx.fillStyle = fill;
      ctx.fillRect(x(lo), bbox.top, Math.max(x(hi) - x(lo), devicePixelRatio), height);
    };
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    for (const range of this.counts?.windows ?? []) band(range, `${colour("good")}26`);
    if (this.picked) band(this.picked, `${colour("busy")}40`);
    if (this.counts?.line) {
      const { position, fwhm } = this.counts.line;
      band([position, position], colour("dim"));
      band([position - fwhm / 2, position + fwhm / 2], colour("text"), 2 * devicePixelRatio);
    }
    ctx.restore();
  }

  markPicked(range) {
    if (String(range) === String(this.picked)) return;
    this.picked = range;
    this.plot.redraw();
  }

  // All bins that have counts, and some room.
  occupied() {
    const [edges, counts] = this.data;
    const [first, last] = [counts.findIndex((n) => n > 0), counts.findLastIndex((n) => n > 0)];
    if (first < 0) return [edges[0] ?? 0, edges.at(-1) ?? 1];
    const step = Math.ceil(edges.length / 32); // so that the axis does not move with each new count
    return [edges[first - (first % step)], edges[Math.min(last - (last % step) + step, edges.length - 1)]];
  }

  zoom(range) {
    this.zoomed = range;
    this.plot.setData(this.data);
  }

  // Without counts, the panel shows the text `instead`.
  show(counts, { name = "", instead = "No data yet" } = {}) {
    const part = (selector) => this.root.querySelector(selector);
    // A zoom belongs to its axis, and on another it might show nothing.
    const moved = (key) => counts[key] !== this.counts[key];
    if (counts && this.counts && ["lo", "hi"].some(moved)) this.zoomed = null;
    this.counts = counts;
    part(".empty").hidden = counts !== null;
    setText(part(".empty"), instead);
    let [note, outside] = [name, ""];
    if (counts) {
      const { lo, hi, bins, below, above, line, unit = "ADU" } = counts;
      if (unit !== this.unit) {
        Object.assign(this, { unit, zoomed: null });
        this.build();
      }
      const edges = Array.from({ length: bins + 1 }, (_, i) => lo + ((hi - lo) * i) / bins);
      this.data = [edges, [...counts.counts, counts.counts[bins - 1]]];
      this.plot.setData(this.data);
      note = `${name && `${name} · `}${count(counts.counts.reduce((a, b) => a + b, below + above))} ${this.labels.unit}`;
      outside = [
        line && `line ${rounded(line.position)} ${unit}, FWHM ${rounded(line.fwhm, 3)}`,
        below + above > 0 && `${count(below)} below, ${count(above)} above`,
      ].filter(Boolean).join(" · ");
    }
    setText(part(".note"), note);
    setText(part(".outside"), outside);
    this.readOut();
  }

  readOut() {
    const { counts, plot } = this;
    let text = "";
    if (counts && plot.cursor.left >= 0) {
      const [edges] = this.data;
      const i = Math.floor(((plot.posToVal(plot.cursor.left, "x") - counts.lo) / (counts.hi - counts.lo)) * counts.bins);
      if (i >= 0 && i < counts.bins) text = `${rounded(edges[i], 6)} to ${rounded(edges[i + 1], 6)} ${this.unit}: ${count(counts.counts[i])}`;
    }
    setText(this.root.querySelector(".readout"), text);
  }
}

// Losses have an axis of their own: one frame in 6000 would not show beside the others.
const RATES = [
  { label: "processed", stroke: "#4cc98a", scale: "y", fill: "#4cc98a18" },
  { label: "dark", stroke: "#62b0ff", scale: "y" },
  { label: "incomplete", stroke: "#f0b849", scale: "lost" },
  { label: "missing", stroke: "#c792f5", scale: "lost" },
  { label: "dropped", stroke: "#ff7069", scale: "lost" },
  { label: "refused", stroke: "#c9d1d9", scale: "lost" },
];

export class RatesPanel {
  constructor(root) {
    const box = root.querySelector(".view");
    const span = root.querySelector("select");
    const note = root.querySelector(".note");
    const readOut = ({ cursor: { idx }, data }) => setText(note, (idx ?? null) === null ? "" :
      RATES.flatMap(({ label }, k) => (data[k + 1][idx] ? `${rate(data[k + 1][idx])}/s ${label}` : [])).join(", "));
    this.plot = new uPlot({
      ...sizeOf(box), padding: [8, 4, 0, 4], legend: { show: false }, cursor: { y: false, drag: { x: false } },
      scales: {
        x: { time: false, range: () => [-span.value, 0] },
        y: { range: fromZero },
        lost: { range: (_, __, max) => [0, Math.max(max ?? 0, 2) * 2] },
      },
      axes: [
        axis("Time before now (s)", { size: 22 }),
        axis("Frames/s", { size: 44, space: 26 }),
        axis("Lost frames/s", { size: 36, space: 26, side: 1, scale: "lost", grid: { show: false } }),
      ],
      series: [{}, ...RATES.map((series, k) => ({
        ...series, width: 1.5, points: k === 0 ? { show: false } : { show: true, size: 4, fill: series.stroke },
      }))],
      hooks: { setCursor: [readOut] },
    }, [[], ...RATES.map(() => [])], box);
    span.onchange = () => this.plot.setData(this.plot.data);
    new ResizeObserver(() => this.plot.setSize(sizeOf(box))).observe(box);
    for (const { label, stroke } of RATES) {
      const [entry, swatch] = ["span", "i"].map((tag) => document.createElement(tag));
      swatch.style.background = stroke;
      entry.append(swatch, label);
      root.querySelector(".legend").append(entry);
    }
  }

  // Takes the counts at each second. Except for the processed frames, a rate of 0 is left out.
  show(samples) {
    const later = samples.slice(1);
    const perSecond = (key) => later.map((s, i) => (s[key] - samples[i][key]) / (s.seconds - samples[i].seconds));
    this.plot.setData([
      later.map((s) => s.seconds - samples.at(-1).seconds),
      ...RATES.map(({ label }, k) => perSecond(label).map((v) => (k === 0 ? v : v || null))),
    ]);
  }
}
