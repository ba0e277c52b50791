// The state, the counts and the warnings. What comes from the server is only ever set as text.

import { count, rate, setText } from "./text.js";
import { showWarnings } from "./warnings.js";

const $ = (id) => document.getElementById(id);

function setState(state, text) {
  document.body.dataset.state = state;
  setText($("state"), text);
  document.title = `${text} · photonflow live`;
  $("controls").disabled = state === "lost";
  $("cancel-retake").disabled = state === "lost";
}

const LONGEST_QUIET = 3; // seconds without a frame, in an acquisition that still counts as running

function duration(seconds) {
  return seconds < 120 ? `${Math.floor(seconds)} s` : `${Math.floor(seconds / 60)} min`;
}

function stateOf(s) {
  if (!s.connected && s.state !== "ended") {
    return ["unplugged", s.state === "waiting" ? "Waiting for the source" : "Source lost, reconnecting"];
  }
  if (s.idle_seconds >= LONGEST_QUIET) {
    return ["quiet", `No frames for ${duration(s.idle_seconds)}`];
  }
  if (s.pedestal === "retaking" && s.state !== "training") return ["training", "Waiting for darks"];
  return [s.state, {
    waiting: "Waiting for frames",
    training: `Taking the pedestal: ${count(s.dark_frames)} of ${count(s.dark_frames_wanted)}`,
    running: "Running",
    ended: "Acquisition ended",
  }[s.state]];
}

let heard = null;

export function showStatus(s) {
  heard = new Date();
  setState(...stateOf(s));
  setText($("name"), s.acquisition ? `Acquisition ${s.acquisition}${s.name && `: ${s.name}`}` : "");
  setText($("source"), s.source + (s.connected ? "" : " (not connected)"));
  setText($("device"), s.device);
  setText($("shape"), s.rows ? `${s.cols} columns × ${s.rows} rows` : "–");
  setText($("output"), s.output || "none");
  setText($("clusters"), count(s.clusters));
  for (const [outcome, n] of Object.entries(s.account)) setText($(outcome), count(n));
  for (const loss of ["incomplete", "missing", "dropped", "refused"]) $(loss).classList.toggle("loss", s.account[loss] > 0);
  showWarnings(s.warnings);
  const n = s.warnings.length;
  setText($("verdict"), n ? `${n} warning${n > 1 ? "s" : ""}` : "No warnings");
}

export function showRates(samples) {
  if (samples.length < 2) return;
  const [before, now] = samples.slice(-2);
  const frames = now.processed - before.processed;
  setText($("frame-rate"), rate(frames / (now.seconds - before.seconds)));
  setText($("occupancy"), frames ? rate((now.clusters - before.clusters) / frames) : "–");
}

export function showLost(tokenRefused) {
  const when = heard ? ` at ${heard.toLocaleTimeString("en-GB")}` : "";
  setState("lost", tokenRefused ? "The token has changed" : `Connection lost${when}`);
  $("locked").hidden = !tokenRefused;
  for (const id of ["frame-rate", "occupancy", "verdict"]) setText($(id), "–");
}
