// Requests to the server. A poll has one in flight, so a slow browser only sees fewer pictures.

// Not relative to the document: fetch refuses an address that has the token in it.
const address = (path) => new URL(path, location.origin + location.pathname);

// While the server is `lost`, only the status is asked for.
// Once it has `refused` the token, nothing is.
export const link = { lost: false, refused: false };

export async function request(path, options = {}, patience = 30000) {
  // With this header a wrong token opens no prompt, which would come again with each request.
  const headers = { ...options.headers, "X-Requested-With": "photonflow" };
  const signal = AbortSignal.timeout(patience);
  const response = await fetch(address(path), { ...options, headers, signal });
  if (response.status === 401) {
    link.refused = true;
    throw new Error("the token has changed");
  }
  if (response.status >= 400) throw new Error((await response.text()).trim());
  return response;
}

// Runs step every period ms while the page can be seen. After a failure it waits a second.
export async function poll(period, step, failed, { whileLost = false } = {}) {
  while (!link.refused) {
    const began = performance.now();
    const idle = document.hidden || (link.lost && !whileLost);
    let wait = idle ? 100 : period;
    try {
      if (!idle) await step();
    } catch (error) {
      failed(error);
      wait = 1000;
    }
    await new Promise((resolve) => setTimeout(resolve, Math.max(wait - (performance.now() - began), 10)));
  }
}

// Returns an image or counts, or null if the server has none.
export async function decode(response) {
  if (response.status === 204) return null;
  const buffer = await response.arrayBuffer();
  const start = 4 + new DataView(buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, start - 4)));
  if ("bins" in header) return { ...header, counts: new Float64Array(buffer, start, header.bins) };
  const values = new Float32Array(buffer, start, header.rows * header.cols);
  return { ...header, values, centres: new Uint16Array(buffer, start + values.byteLength, 2 * header.clusters) };
}

// Calls show whenever the feed has something new. It asks only while that is wanted.
export function follow(name, period, show, failed, wanted = () => true) {
  let tag = null;
  poll(period, async () => {
    if (!wanted()) return;
    const response = await request(`feed/${name}`, { headers: tag ? { "If-None-Match": tag } : {} });
    if (response.status === 304) return;
    show(await decode(response));
    tag = response.headers.get("ETag");
  }, (error) => {
    tag = null;
    failed(error);
  });
}
