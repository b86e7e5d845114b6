import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { after } from "node:test";
import { storeSuite } from "../../support/store-suite.mjs";
import { bundleExample } from "./harness.mjs";

let miniflare;
after(() => miniflare?.dispose());
miniflare = (
  await bundleExample(
    { after },
    { worker: join(import.meta.dirname, "stores.worker.js") },
  )
)();
const { origin } = await miniflare.ready;

storeSuite("a Durable Object", () => {
  const object = `${origin}/${randomUUID()}`;
  async function post(action, value) {
    const response = await fetch(`${object}/${action}`, {
      method: "POST",
      body: JSON.stringify(value),
    });
    const answer = await response.text();
    assert.equal(response.status, 200, answer);
    return answer;
  }
  return {
    setClock: (ms) => post("clock", ms),
    async open(options) {
      const gate = `${object}/${await post("open", options)}`;
      return {
        async fetch(input, init) {
          const request = new Request(input, init);
          const { pathname, search } = new URL(request.url);
          const body = request.body && (await request.arrayBuffer());
          return fetch(gate + pathname + search, {
            method: request.method,
            headers: request.headers,
            body,
          });
        },
      };
    },
  };
});
