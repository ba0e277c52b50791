// Joins the feeds to the panels, and the buttons to the controls.

import { complain, showControls } from "./controls.js";
import { followConversion, pauseConverted, showConversion } from "./conversion.js";
import { decode, follow, link, poll, request } from "./feed.js";
import { ImagePanel, redrawAll, view } from "./image.js";
import { INFERNO, quantiles, VIRIDIS } from "./paint.js";
import { CountsPanel, RatesPanel } from "./plots.js";
import { showLost, showRates, showStatus } from "./status.js";
import { count, rounded, setText } from "./text.js";

const $ = (id) => document.getElementById(id);

// Up to the brighter photons, in steps coarse enough to hold still from frame to frame.
function frameLimits({ values, centres, cols }) {
  const peaks = Array.from({ length: centres.length / 2 }, (_, i) => values[centres[2 * i + 1] * cols + centres[2 * i]]);
  const top = Math.max(peaks.length ? quantiles(peaks, [0.75])[0] : 3 * quantiles(values, [0.99])[0], 1);
  const held = frame.limits[1];
  return [0, top > held * 0.7 && top < held * 1.4 ? held : Number(top.toPrecision(2))];
}

const frame = new ImagePanel($("frame"), { colours: INFERNO, unit: "ADU", decimals: 1, peaks: true, limits: frameLimits });
const counted = (id, unit) => new ImagePanel($(id), { colours: VIRIDIS, unit, decimals: 0, limits: ({ values }) => [0, quantiles(values, [0.999])[0]] });
const [hitMap, image, energyImage] = [counted("hitmap", "clusters"), counted("image", "photons"), counted("energy-image", "clusters")];
const noiseMap = new ImagePanel($("noise-map"), {
  colours: VIRIDIS, unit: "ADU", decimals: 2, limits: ({ values }) => quantiles(values, [0.005, 0.995]),
});
const spectrum = new CountsPanel($("spectrum"), { x: "Cluster total", y: "Clusters per bin", unit: "clusters" }, "#f0b849", {
  picks: () => status?.energy_images && $("picks").control.checked,
  onPick(range) {
    picked = range;
    updateEnergyImage().catch(failed("Image of one energy"));
  },
});
const pixel = new CountsPanel($("pixel"), { x: "Value − pedestal", y: "Frames per bin", unit: "frames" }, "#62b0ff");
const rates = new RatesPanel($("rates"));

let status = null;
let picked = null; // the window that was dragged on the spectrum
let latestFrame = null; // which may have come just after a pause began
let paused = false;

const searches = () => status?.job === "find";

function showFrame(f) {
  const note = f ? `#${f.number} · ${count(f.clusters)} clusters` : "";
  frame.show(f, f && paused ? `${note} · paused` : note);
}

function pause(wanted) {
  paused = wanted;
  setText(frame.pause, paused ? "Resume" : "Pause");
  frame.pause.classList.toggle("on", paused);
  showFrame(paused ? frame.image : latestFrame);
}

// What was chosen in one run may lie outside the data of the next.
function forgetRun() {
  Object.assign(view, { zoom: 1, x: 0.5, y: 0.5, chosen: null });
  picked = null;
  spectrum.zoom(null);
  pixel.zoom(null);
  pause(false);
  pauseConverted(false);
  redrawAll();
}

async function updateStatus() {
  const before = status;
  status = await (await request("status", {}, 4000)).json();
  if (link.refused) return; // by a later request
  link.lost = false;
  showStatus(status);
  showControls(status);
  showConversion(status.conversion);
  document.body.dataset.job = status.job;
  view.clusterSize = status.size;
  $("image").hidden = !status.sums.includes("image");
  $("energy-image").hidden = $("picks").hidden = !status.energy_images;
  document.body.dataset.imaging = status.energy_images;
  const changed = (key) => status[key] !== before[key];
  if (before && ["started", "rows", "cols"].some(changed)) forgetRun();
}

function lose() {
  link.lost = true;
  showLost(link.refused);
}

async function updatePixel() {
  const { chosen } = view;
  if (!chosen || !searches()) return pixel.show(null, { instead: "Choose a pixel in any image" });
  const counts = await decode(await request(`pixel?x=${chosen.x}&y=${chosen.y}`));
  if (chosen === view.chosen) pixel.show(counts, { name: `x ${chosen.x}, y ${chosen.y}` });
}

const windowsText = (windows = []) => windows.map((w) => `${w.map((v) => rounded(v)).join(" to ")} ${spectrum.unit}`).join(", ");

async function updateEnergyImage() {
  const asked = picked;
  const hits = asked && (await decode(await request(`energy-image?${new URLSearchParams({ lo: asked[0], hi: asked[1] })}`)));
  if (asked !== picked) return;
  // The server moves the window to the edges that it keeps, so the mark shows what the image holds.
  spectrum.markPicked(hits?.windows[0] ?? null);
  energyImage.show(hits, windowsText(hits?.windows), "Drag a window on the spectrum");
}

async function updateHistory() {
  const samples = await (await request("history")).json();
  rates.show(samples);
  showRates(samples);
}

// The state already tells of a server that does not answer.
const failed = (what) => (error) => {
  if (link.refused) lose();
  else if (error.name === "Error") complain(`${what}: ${error.message}`);
  else if (!(error instanceof DOMException) && !/fetch|network|load failed/i.test(error.message)) console.error(error);
};

poll(100, updateStatus, lose, { whileLost: true });
poll(1000, updateHistory, failed("Rates"));
poll(500, updatePixel, failed("Pixel histogram"));
poll(500, updateEnergyImage, failed("Image of one energy"));
view.onChoose = () => updatePixel().catch(failed("Pixel histogram"));
frame.pause.onclick = () => pause(!paused);
follow("frame", 25, (f) => {
  latestFrame = f;
  if (!paused) showFrame(f);
}, failed("Frame"), () => searches() && !paused);
follow("hitmap", 500, (hits) => hitMap.show(hits, "cluster centres"), failed("Hit map"), searches);
let latestImage = null;
function showImage(photons) {
  latestImage = photons;
  const note = photons ? [`zoom ${photons.zoom}`, windowsText(photons.windows)] : [];
  image.show(photons, note.filter(Boolean).join(" · "));
}
follow("image", 500, showImage, failed("Image"), () => !$("image").hidden);
follow("noise-map", 1000, (noise) => noiseMap.show(noise, noise ? `median ${quantiles(noise.values, [0.5])[0].toFixed(1)} ADU` : ""), failed("Noise map"), searches);
follow("spectrum", 500, (counts) => {
  const { unit } = spectrum;
  spectrum.show(counts);
  if (latestImage && spectrum.unit !== unit) showImage(latestImage); // its note has that unit
}, failed("Spectrum"), searches);
followConversion(failed);
