// The controls that change the run, and what the page says of their outcome.

import { request } from "./feed.js";
import { count, parseNumber, setText } from "./text.js";

const $ = (id) => document.getElementById(id);

let nSigma = null; // in force
let typed = false; // the field holds the user's text, and does not follow the run
let hiding;

function tell(text, good) {
  setText($("message"), text);
  $("message").classList.toggle("good", good);
  $("message").hidden = false;
  clearTimeout(hiding);
  hiding = setTimeout(() => { $("message").hidden = true; }, good ? 3000 : 8000);
}

export const complain = (text) => tell(text, false);

const reasonOf = (error) => (error.name === "Error" ? error.message : "photonflow does not answer");

// Tells the user how it went, and returns whether it went well.
async function control(path, { what, done, body }) {
  try {
    await request(path, { method: "POST", body });
  } catch (error) {
    complain(`Could not ${what}: ${reasonOf(error)}`);
    return false;
  }
  if (done) tell(done, true);
  return true;
}

// Whenever the field differs from the cut in force, that stands beside it.
function showCut() {
  const field = $("n-sigma");
  if (!typed && field.value !== String(nSigma)) field.value = nSigma;
  const differs = parseNumber(field.value) !== nSigma;
  $("cut").classList.toggle("unset", differs);
  setText($("in-force"), differs ? `${nSigma} is in force` : "");
}

function followCut() {
  typed = false;
  showCut();
}

function darksText(s) {
  const left = count(s.dark_frames_wanted - s.dark_frames);
  const purpose = s.pedestal === "retaking" ? "Retaking the pedestal" : "There is no pedestal yet";
  const advice = s.lit_darks ? "" : " Keep the shutter closed.";
  const verb = s.job === "correct" ? "converted" : "searched";
  return `${purpose}: the next ${left} frames are taken as darks, and are not ${verb}.${advice}`;
}

export function showControls(s) {
  nSigma = s.n_sigma;
  showCut();
  const ready = s.pedestal === "ready";
  $("darks").hidden = ready;
  setText($("darks-text"), ready ? "" : darksText(s));
  $("cancel-retake").hidden = s.pedestal !== "retaking";
  $("retake-pedestal").disabled = !ready;
  $("close-shutter").hidden = s.lit_darks || Boolean(s.no_retake);
  $("no-retake").hidden = !s.no_retake;
  setText($("no-retake"), s.no_retake ? `Not here: ${s.no_retake}.` : "");
  $("confirm-retake").disabled = Boolean(s.no_retake);
}

$("n-sigma").oninput = () => {
  typed = true;
  showCut();
};
$("n-sigma").onkeydown = (event) => {
  if (event.key === "Escape") followCut();
};
$("cut").onsubmit = async (event) => {
  event.preventDefault();
  const wanted = parseNumber($("n-sigma").value);
  if (!(wanted > 0)) {
    complain(`n-sigma must be a number above 0, such as 4.5. It stays at ${nSigma}.`);
    followCut();
    return;
  }
  const body = JSON.stringify({ n_sigma: wanted });
  const done = `n-sigma is now ${wanted}`;
  const set = await control("n-sigma", { what: "set n-sigma", done, body });
  if (set) nSigma = wanted;
  followCut();
};

$("reset-sums").onclick = () =>
  control("reset-sums", { what: "reset the sums", done: "The sums are reset" });
$("retake-pedestal").onclick = () => {
  $("retake").returnValue = "";
  $("retake").showModal();
};
$("retake").onclose = () => {
  if ($("retake").returnValue) control("retake-pedestal", { what: "retake the pedestal" });
};
$("cancel-retake").onclick = () =>
  control("cancel-retake", { what: "cancel the retake", done: "The pedestal stays as it was" });
$("reload").onclick = () => location.reload();
$("download").onclick = async () => {
  try {
    const href = URL.createObjectURL(await (await request("spectrum.csv")).blob());
    Object.assign(document.createElement("a"), { href, download: "spectrum.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  } catch (error) {
    complain(`Could not download the spectrum: ${reasonOf(error)}`);
  }
};
