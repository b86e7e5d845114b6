// The fixtures of earlier formats in a Durable Object, whose tables are SQLite's.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { after, test } from "node:test";
import { endedAt } from "../../fixtures/format-2/options.mjs";
import { contentsOf } from "../../support/databases.mjs";
import {
  copyOfFormat1,
  format1Answers,
  format1Options,
} from "../../support/format-1.mjs";
import {
  assertAnswersAsBefore,
  copyOfFormat2,
  format2Options,
  format2Suite,
} from "../../support/format-2.mjs";
import { get } from "../../support/gate-requests.mjs";
import { inShapeOf } from "../../support/shapes.mjs";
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

/** A new object that holds what this database does. */
async function objectWith(db) {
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
  const schema = db
    .prepare("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL")
    .all();
  await post("load", {
    schema: schema.map(({ sql }) => sql),
    tables: contentsOf(db),
  });
  await post("clock", endedAt);
  return {
    post,
    async open(options) {
      const gate = `${object}/${await post("open", { ...options, store: undefined })}`;
      return { fetch: (path, init) => fetch(gate + path, init) };
    },
  };
}

format2Suite("a Durable Object", async (t, name) =>
  (await objectWith(copyOfFormat2(t, name).db)).open(format2Options()),
);

for (const name of ["whole", "rolled-over"]) {
  test(`"${name}" is whole after its migration was cut off inside any of its transactions`, async (t) => {
    let point = 0;
    for (let wasCut = true; wasCut; ) {
      const object = await objectWith(copyOfFormat2(t, name).db);
      wasCut = JSON.parse(
        await object.post("open-until", {
          options: format2Options(),
          transactions: ++point,
        }),
      );
      await assertAnswersAsBefore(await object.open(format2Options()), name);
    }
    assert.ok(point > 2);
  });
}

test("a database of format 1 keeps its payments and budgets, and its chain verifies", async (t) => {
  const { db } = copyOfFormat1(t);
  const gate = await (await objectWith(db)).open(format1Options(db));
  const answers = format1Answers("plain").filter(({ path }) =>
    /payments|budgets|quotas/.test(path),
  );
  for (const { user, path, body } of answers) {
    assert.deepEqual(
      inShapeOf(body, await (await get(gate, user, path)).json()),
      body,
      path,
    );
  }
  assert.equal(
    (await (await get(gate, "admin", "/api/audit/verify")).json()).ok,
    true,
  );
});
