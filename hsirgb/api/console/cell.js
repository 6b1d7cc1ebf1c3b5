// Talking to the cell.

const PATIENCE_MS = 5000;

export const cell = { token: "", belt: "", mayEdit: false, layout: null };

export class Refusal extends Error {
  constructor(status, detail) {
    super(Array.isArray(detail) ? detail.map(({ loc, msg }) => `${loc.slice(1).join(" ")}: ${msg}`).join("; ") : detail);
    this.status = status;
  }
}

export async function send(path, method = "GET", body = undefined) {
  const response = await fetch(`v1/${path}`, {
    method,
    headers: { Authorization: `Bearer ${cell.token}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Refusal(response.status, detail);
}

export const ofBelt = (path) => `belts/${encodeURIComponent(cell.belt)}/${path}`;
export const ask = async (path, ...rest) => (await send(ofBelt(path), ...rest)).json();
export const reason = (error) => (error instanceof Refusal ? error.message : "the cell does not answer");

// One request at a time, and none while the page is hidden: a slow browser asks less, and nothing queues for it.
export async function poll(work, everyMs, signal) {
  while (!signal.aborted) {
    const due = performance.now() + everyMs;
    if (!document.hidden) await work().catch((error) => error instanceof Refusal || console.debug(error));
    await new Promise((wake) => setTimeout(wake, Math.max(due - performance.now(), 20)));
  }
}
