// Keeps the status page current, and says when the agent does not answer.

import { morph } from "./morph.js";

const intervalMilliseconds = 5000;
const timeoutMilliseconds = 5000;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const updated = /** @type {HTMLTimeElement} */ (document.getElementById("updated"));
const silence = /** @type {HTMLElement} */ (document.getElementById("silence"));

/** Writes the report's time in the browser's zone, as the viewer does, with its date unless that is today. */
function showTime() {
  const time = new Date(updated.dateTime);
  updated.textContent = time.toLocaleString("sv").slice(time.toDateString() === new Date().toDateString() ? 11 : 0);
}

/**
 * Returns the parts of the page as the agent has it now, or else a sentence on why it cannot.
 * @returns {Promise<{main: Element, time: string} | string>}
 */
async function load() {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), timeoutMilliseconds);
  try {
    const response = await fetch(location.pathname, { signal: abort.signal });
    if (!response.ok) return `The reply was HTTP ${response.status}.`;
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main.status");
    const time = page.getElementById("updated")?.getAttribute("datetime");
    return fresh && time ? { main: fresh, time } : "The reply was another page.";
  } catch {
    return abort.signal.aborted ? `No reply came in ${timeoutMilliseconds / 1000} s.` : "It cannot be reached.";
  } finally {
    clearTimeout(timer);
  }
}

let nextUpdate = 0;
let loading = false;

/** A hidden tab asks for nothing, and catches up when it is shown. */
async function update() {
  clearTimeout(nextUpdate);
  if (loading || document.hidden) return;
  loading = true;
  const page = await load();
  loading = false;
  nextUpdate = setTimeout(update, intervalMilliseconds);
  silence.hidden = typeof page !== "string";
  if (typeof page === "string") {
    showTime();
    const text = `The agent is not answering. ${page} This is its status at ${updated.textContent}. Trying again.`;
    // A screen reader repeats an alert whenever it is written.
    if (silence.textContent !== text) silence.textContent = text;
    return;
  }
  morph(main, page.main);
  updated.dateTime = page.time;
  showTime();
}

showTime();
nextUpdate = setTimeout(update, intervalMilliseconds);
document.addEventListener("visibilitychange", update);
