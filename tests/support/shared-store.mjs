// Several gates on one database, as several processes would be, and clients that reach them with a key.
import { DatabaseSync } from "node:sqlite";
import { createClient, createGate, sqliteStore } from "governed-tools";
import { newSigningKey, officePolicy, officeUsers } from "./gate.mjs";

/** `open` starts one more gate, or restarts one. The warnings that they print go to `warnings`. */
export function sharedStore(t) {
  const [db, signingKey, warnings] = [
    new DatabaseSync(":memory:"),
    newSigningKey(),
    [],
  ];
  t.mock.method(console, "warn", (text) => warnings.push(text));
  const open = (options) =>
    createGate({
      store: sqliteStore(db),
      signingKey,
      policy: officePolicy(),
      users: officeUsers(),
      ...options,
    });
  return { db, open, warnings };
}

/** A client that goes through the gate's HTTP routes. */
export const clientWith = (gate, apiKey) =>
  createClient({
    baseUrl: "http://gate.invalid",
    apiKey,
    fetch: gate.fetch,
    retries: 0,
  });

/** A POST whose body arrives only on `send`. `isRead` says whether the gate has asked for it. */
export function slowPost(gate, path, apiKey, body) {
  const [asked, sent] = [Promise.withResolvers(), Promise.withResolvers()];
  const post = { isRead: false, asked: asked.promise, send: sent.resolve };
  const source = {
    async pull(controller) {
      post.isRead = true;
      asked.resolve();
      await sent.promise;
      controller.enqueue(new TextEncoder().encode(JSON.stringify(body)));
      controller.close();
    },
  };
  post.answer = gate.fetch(path, {
    method: "POST",
    headers: {
      authorization: `Bearer ${apiKey}`,
      "content-type": "application/json",
    },
    body: new ReadableStream(source, { highWaterMark: 0 }),
    duplex: "half",
  });
  return post;
}
