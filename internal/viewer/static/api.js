// Reads the server's routes, and keeps the answers that the current view needs.
import { Profile } from "./profile.js";

/** @typedef {{name: string, unit: string, start: number, end: number}} Holding  times are Unix milliseconds */
/** @typedef {{now: number, holdings: Holding[]}} Contents */
/** @typedef {{value: string, attributes: Record<string, string> | null, mean: number, points: (number | null)[]}} Line */
/**
 * @typedef {{type: string, unit: string, averaged: boolean, from: number, to: number, step: number,
 *   all: Line, groups: Line[], omitted: number, keys: string[], damaged: number}} Timelines
 */
/** @typedef {{name: string, kind: string, file?: string}} Frame */
/**
 * A row is its value, the base's value, how many outermost frames it shares with the row before, its depth, and its other frames.
 * @typedef {{type: string, unit: string, averaged: boolean, seconds: number[], notes: string[], frames: Frame[], rows: number[]}} Stacks
 */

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

/** @type {Map<string, {answer: Promise<any>, abort: AbortController, used: boolean}>} */
const requests = new Map();

/**
 * @template T
 * @param {string} url
 * @param {(json: any) => T} read
 * @returns {Promise<T>}
 */
function get(url, read = (json) => json) {
  let request = requests.get(url);
  if (!request) {
    const abort = new AbortController();
    const answer = fetch(url, { signal: abort.signal }).then(async (response) => {
      if (!response.ok) throw new Refusal(response.status, await response.text());
      return read(await response.json());
    });
    requests.set(url, (request = { answer, abort, used: true }));
  }
  request.used = true;
  return request.answer;
}

/** Forgets the answers that were not asked for since the last call, and cancels those still coming. */
export function sweep() {
  for (const [url, request] of requests) {
    if (!request.used) {
      request.abort.abort();
      requests.delete(url);
    }
    request.used = false;
  }
}

/** The moment that relative times count from, so that the timeline, the stacks and the downloads agree. */
let now = "";

/** @param {URLSearchParams} query */
export const pinned = (query) => `${query}&view.now=${now}`;

/**
 * Must come before other requests. The moment moves on when the ranges change, and once the answer has been swept.
 * @param {string[]} ranges
 * @returns {Promise<Holding[]>}
 */
export const holdings = (ranges) => get(`viewer/types#${ranges}`, (/** @type {Contents} */ contents) => ((now = String(contents.now)), contents.holdings));

/**
 * @param {URLSearchParams} selection
 * @param {string} group
 * @returns {Promise<Timelines>}
 */
export const timelines = (selection, group = "") => get(`viewer/timelines?${pinned(selection)}&${new URLSearchParams({ "view.group": group })}`);

/** @param {URLSearchParams} query */
export const profile = (query) => get(`viewer/stacks?${pinned(query)}`, (stacks) => new Profile(stacks));
