// The panels and the counts of a conversion.

import { follow } from "./feed.js";
import { ImagePanel } from "./image.js";
import { INFERNO, quantiles } from "./paint.js";
import { count, setText } from "./text.js";

const $ = (id) => document.getElementById(id);

// The top moves in coarse steps, so that it holds still from frame to frame.
function frameLimits({ values }) {
  const top = Math.max(1.5 * quantiles(values, [0.999])[0], 1);
  const held = frame.limits[1];
  return [0, top > held * 0.7 && top < held * 1.4 ? held : Number(top.toPrecision(2))];
}

const style = { colours: INFERNO, unit: "", decimals: 0, blank: "bad, or a gap" };
const frame = new ImagePanel($("converted"), { ...style, peaks: true, limits: frameLimits });
const sum = new ImagePanel($("sum"), {
  ...style, limits: ({ values }) => [0, quantiles(values, [0.995])[0]],
});

let conversion = null;
let latest = null; // which may have come just after a pause began
let paused = false;

function show(panel, image, note) {
  panel.show(image, image ? note : "");
  let [bad, saturated] = [0, 0];
  for (let i = 0; i < (image?.values.length ?? 0); i++) {
    if (Number.isNaN(image.values[i])) bad++;
    else if (image.values[i] === Infinity) saturated++;
  }
  const [badKey, saturatedKey] = panel.root.querySelectorAll(".key span");
  setText(badKey, `${count(bad)} bad or gaps`);
  setText(saturatedKey, `${count(saturated)} saturated`);
}

function showFrame(image) {
  const added = conversion?.sum > 1 && `sum of ${count(conversion.sum)}`;
  show(frame, image, [`#${image?.number}`, added, paused && "paused"].filter(Boolean).join(" · "));
}

export function pauseConverted(wanted) {
  paused = wanted;
  setText(frame.pause, paused ? "Resume" : "Pause");
  frame.pause.classList.toggle("on", paused);
  showFrame(paused ? frame.image : latest);
}

// Takes the status's conversion, which is lacking until the frames are known.
export function showConversion(now) {
  conversion = now ?? null;
  if (!conversion) {
    for (const id of ["saturated", "bad-readings", "zero-peak"]) setText($(id), "–");
    return;
  }
  const { unit, dtype, marked, zero_peak_kev: zero } = conversion;
  for (const panel of [frame, sum]) {
    Object.assign(panel.style, { unit, decimals: dtype === "float32" ? 2 : 0 });
  }
  setText($("saturated"), count(marked.saturated + marked.overflow));
  setText($("bad-readings"), count(marked.invalid + marked.uncalibrated));
  setText($("zero-peak"), zero === null ? "–" : `${Number(zero.toFixed(2)).toFixed(2)} keV`);
}

export function followConversion(failed) {
  frame.pause.onclick = () => pauseConverted(!paused);
  follow("frame", 25, (image) => {
    latest = image;
    if (!paused) showFrame(image);
  }, failed("Frame"), () => conversion && !paused);
  follow("sum", 500, (image) => show(sum, image, `${count(image?.frames)} frames`),
    failed("Sum"), () => conversion);
}
