import { equal, rejects } from "node:assert/strict";
import { test } from "node:test";
import { Refusal, request, Unreachable } from "../static/request.js";

const json = { "Content-Type": "application/json" };
const ask = (atMost = 60000) => request("viewer/types", new AbortController(), { betweenProbes: 1, forProbe: 20, atMost });

/** @type {typeof fetch} */
const hang = (_, init) => new Promise((_, reject) => init?.signal?.addEventListener("abort", () => reject(new Error("aborted"))));

test("only the agent's own errors are shown as they are", async () => {
  globalThis.fetch = async () => new Response("no such type", { status: 404, headers: { "X-Go-Pprof": "1" } });
  await rejects(ask(), (error) => error instanceof Refusal && error.status === 404 && error.message === "no such type");
  for (const init of [{ status: 502 }, { status: 404 }, { status: 200 }, { status: 200, headers: json }]) {
    globalThis.fetch = async () => new Response("<html>", init);
    await rejects(ask(), (error) => error instanceof Unreachable && !error.message.includes("<"));
  }
});

test("a frozen agent is given up, and so at last is a request that is lost", async () => {
  globalThis.fetch = hang;
  await rejects(ask(), (error) => error instanceof Unreachable && error.message.includes("has not answered"));
  globalThis.fetch = async (url, init) => (init?.method === "HEAD" ? new Response() : hang(url, init));
  await rejects(ask(10), (error) => error instanceof Unreachable);
});

test("a slow query goes on while the agent answers otherwise", async () => {
  let probes = 0;
  let answer = (/** @type {Response} */ _) => {};
  globalThis.fetch = async (_, init) => {
    if (init?.method !== "HEAD") return new Promise((resolve) => (answer = resolve));
    if (++probes === 50) answer(new Response("7", { headers: json }));
    return new Response();
  };
  equal(await ask(), 7);
});
