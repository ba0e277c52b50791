// The list of warnings. Each keeps its element, and holds its figures still while it is selected.

import { setText } from "./text.js";

const list = document.getElementById("warnings");
const items = new Map();

let pressed = false; // a selection may be about to begin
list.onpointerdown = () => { pressed = true; };
for (const event of ["pointerup", "pointercancel"]) {
  addEventListener(event, () => { pressed = false; });
}

function isHeld(item) {
  const selection = getSelection();
  return pressed || (!selection.isCollapsed && selection.containsNode(item, true));
}

function add(key, warning) {
  const [item, code, text] = ["li", "code", "span"].map((tag) => document.createElement(tag));
  code.textContent = warning.code;
  text.textContent = warning.message;
  item.append(code, " ", text);
  list.append(item);
  items.set(key, item);
}

export function showWarnings(warnings) {
  const keys = new Set();
  for (const warning of warnings) {
    let key = warning.code;
    while (keys.has(key)) key += "+"; // a code may come twice
    keys.add(key);
    const item = items.get(key);
    if (!item) add(key, warning);
    else if (!isHeld(item)) setText(item.lastChild, warning.message);
  }
  for (const [key, item] of items) {
    if (keys.has(key)) continue;
    item.remove();
    items.delete(key);
  }
  list.hidden = items.size === 0;
}
