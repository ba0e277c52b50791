// Numbers as text, and what the canvases share with the style sheet.

export const FONT = "11px system-ui, sans-serif";
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export const clamp = (v, lo, hi) => Math.min(Math.max(v, lo), hi);

// Reads a typed number, or gives NaN. A comma is a decimal mark; a number field would drop it.
export function parseNumber(text) {
  const plain = text.trim().replace(",", ".").replace("−", "-");
  const value = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(plain) ? Number(plain) : NaN;
  return Number.isFinite(value) ? value : NaN;
}

// Thousands are set off by a narrow space, which no country reads as a decimal mark.
export const count = (n) => String(Math.round(n)).replace(/\B(?=(\d{3})+$)/g, "\u202f");
export const rounded = (v, digits = 4) => String(Number(v.toPrecision(digits)));
export const rate = (v) => (v >= 100 ? count(v) : rounded(v, 3));

export function short(v) {
  for (const [size, prefix] of [[1e9, "G"], [1e6, "M"]]) {
    if (Math.abs(v) >= size) return rounded(v / size) + prefix;
  }
  return Math.abs(v) >= 1e4 ? `${rounded(v / 1e3)}k` : rounded(v, 5);
}

// Round numbers from lo to hi: about `most` of them, and `least` or more apart.
export function ticks(lo, hi, most, least = 0) {
  const rough = Math.max((hi - lo) / Math.max(most, 1), least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((m) => m * power >= rough * 0.999);
  const first = Math.ceil(lo / step);
  const length = Math.min(Math.floor(hi / step + 1e-9) - first + 1, 100);
  return Array.from({ length }, (_, i) => (first + i) * step);
}

// Leaves an unchanged text alone, so that it can be selected and copied.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
