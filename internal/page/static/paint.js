// Values to colours.

// Points along matplotlib's colour maps, which are in the public domain.
export const INFERNO = palette("000004 1f0c48 550f6d 88226a ba3655 e35933 f98e09 f9cb35 fcffa4");
export const VIRIDIS = palette("440154 472d7b 3b528b 2c728e 21918c 28ae80 5ec962 addc30 fde725");
const MASKED = 0xff808080;
const SATURATED = 0xffffe500;

function palette(text) {
  const stops = text.split(" ").map((hex) => [0, 2, 4].map((i) => parseInt(hex.slice(i, i + 2), 16)));
  return Uint32Array.from({ length: 256 }, (_, i) => {
    const at = (i / 255) * (stops.length - 1);
    const below = Math.min(Math.floor(at), stops.length - 2);
    const [r, g, b] = stops[below].map((c, k) => Math.round(c + (stops[below + 1][k] - c) * (at - below)));
    return 0xff000000 | (b << 16) | (g << 8) | r;
  });
}

export const css = (c) => `rgb(${c & 255} ${(c >> 8) & 255} ${(c >> 16) & 255})`;

// The values at these shares of the sorted list, from a sample of it. Masked pixels do not count.
export function quantiles(values, shares) {
  const step = Math.floor(values.length / 20000) | 1;
  const sample = [];
  for (let i = 0; i < values.length; i += step) if (Number.isFinite(values[i])) sample.push(values[i]);
  const sorted = Float32Array.from(sample).sort();
  return shares.map((share) => sorted[Math.round(share * (sorted.length - 1))] ?? 0);
}

// Colours the part {x, y, w, h} of an image, one dot for each block of k×k pixels. A block shows its mean, or
// with `peaks` its highest value, so that a single photon stays in sight on a large detector.
// One saturated pixel, which is Infinity, colours its block.
export function paint({ values, cols }, part, k, peaks, colours, lo, hi) {
  const out = new ImageData(Math.ceil(part.w / k), Math.ceil(part.h / k));
  const dots = new Uint32Array(out.data.buffer);
  const gain = 256 / (hi - lo);
  const right = part.x + part.w;
  const bottom = part.y + part.h;
  let dot = 0;
  for (let y = part.y; y < bottom; y += k) {
    for (let x = part.x; x < right; x += k) {
      let sum = 0, n = 0, peak = -Infinity;
      for (let row = y; row < y + k && row < bottom; row++) {
        for (let col = x; col < x + k && col < right; col++) {
          const v = values[row * cols + col];
          if (Number.isNaN(v)) continue;
          sum += v;
          n++;
          if (v > peak) peak = v;
        }
      }
      const level = ((peaks ? peak : sum / n) - lo) * gain;
      if (n === 0) dots[dot++] = MASKED;
      else if (peak === Infinity) dots[dot++] = SATURATED;
      else dots[dot++] = colours[level > 255 ? 255 : level > 0 ? level | 0 : 0];
    }
  }
  return out;
}
