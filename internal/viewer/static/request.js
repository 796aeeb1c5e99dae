// Fetches JSON, and tells the agent's own refusals from an agent that is not there.

/** The agent's own answer to a query that it cannot serve. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} text
   */
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

/** No answer came from the agent. The message is a sentence. */
export class Unreachable extends Error {}

/**
 * A query may rightly take minutes, so a slow one is only given up when the agent does not serve a small file either.
 * These are milliseconds.
 */
const usualPatience = { betweenProbes: 2000, forProbe: 5000, atMost: 180000 };

/**
 * @param {string} url
 * @param {AbortController} abort
 * @param {typeof usualPatience} patience
 * @returns {Promise<any>}
 */
export async function request(url, abort, patience = usualPatience) {
  const began = Date.now();
  let ended = false;
  const watch = async () => {
    if (ended) return;
    const alive = await probe(patience.forProbe);
    if (ended) return;
    if (alive && Date.now() - began < patience.atMost) setTimeout(watch, patience.betweenProbes);
    else abort.abort(new Unreachable(`It has not answered for ${Math.round((Date.now() - began) / 1000)} s.`));
  };
  setTimeout(watch, patience.betweenProbes);
  try {
    return await read(await fetch(url, { signal: abort.signal, cache: "no-store" }));
  } catch (error) {
    if (error instanceof Refusal || error instanceof Unreachable) throw error;
    if (abort.signal.reason instanceof Unreachable) throw abort.signal.reason;
    throw new Unreachable(error instanceof SyntaxError ? "The answer was cut short." : "The connection failed.");
  } finally {
    ended = true;
  }
}

/** @param {number} milliseconds */
function probe(milliseconds) {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), milliseconds);
  return fetch("theme/icon.svg", { method: "HEAD", cache: "no-store", signal: abort.signal }).then(() => true, () => false).finally(() => clearTimeout(timer));
}

/** @param {Response} response */
async function read(response) {
  // The agent marks its errors for go tool pprof. Any other is a proxy's, whose page is of no use here.
  if (!response.ok && response.headers.has("X-Go-Pprof")) throw new Refusal(response.status, await response.text());
  if (!response.ok) throw new Unreachable(`A proxy or a login in front of it answered ${`${response.status} ${response.statusText}`.trim()}.`);
  if (!response.headers.get("Content-Type")?.includes("json")) throw new Unreachable("Something else answered in its place, such as a login page.");
  return response.json();
}
