// The state, the counts and the warnings. What comes from the server is only ever set as text.

import { count, rate, setText } from "./text.js";

const $ = (id) => document.getElementById(id);

function setState(state, text) {
  document.body.dataset.state = state;
  setText($("state"), text);
  document.title = `${text} · photonflow live`;
  $("controls").disabled = state === "lost";
}

function stateOf(s) {
  if (!s.connected && s.state !== "ended") {
    return ["unplugged", s.state === "waiting" ? "Waiting for the source" : "Source lost, reconnecting"];
  }
  return [s.state, {
    waiting: "Waiting for frames",
    training: `Taking the pedestal: ${count(s.dark_frames)} of ${count(s.dark_frames_wanted)}`,
    running: "Running",
    ended: "Acquisition ended",
  }[s.state]];
}

let heard = null;
let warnings = "";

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
}

function showWarnings(list) {
  setText($("verdict"), list.length ? `${list.length} warning${list.length > 1 ? "s" : ""}` : "No warnings");
  if (warnings === JSON.stringify(list)) return;
  warnings = JSON.stringify(list);
  $("warnings").hidden = list.length === 0;
  $("warnings").replaceChildren(...list.map((warning) => {
    const [item, code] = ["li", "code"].map((tag) => document.createElement(tag));
    code.textContent = warning.code;
    item.append(code, warning.message);
    return item;
  }));
}

export function showRates(samples) {
  if (samples.length < 2) return;
  const [before, now] = samples.slice(-2);
  const frames = now.processed - before.processed;
  setText($("frame-rate"), rate(frames / (now.seconds - before.seconds)));
  setText($("occupancy"), frames ? rate((now.clusters - before.clusters) / frames) : "–");
}

export function showLost() {
  setState("lost", heard ? `Connection lost at ${heard.toLocaleTimeString("en-GB")}` : "Connection lost");
  for (const id of ["frame-rate", "occupancy", "verdict"]) setText($(id), "–");
}

let hiding;

export function complain(text) {
  setText($("message"), text);
  $("message").hidden = false;
  clearTimeout(hiding);
  hiding = setTimeout(() => { $("message").hidden = true; }, 6000);
}
