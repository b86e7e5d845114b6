// What the command says of a database's URL before it connects. tests/interop/postgres has the rest.
import assert from "node:assert/strict";
import { test } from "node:test";
import { exits, gateWorkspace } from "../support/command.mjs";

for (const [database, problem] of [
  [
    "postgres://gate:hunter2@127.0.0.1/gate",
    /a secret does not belong.*GOVERNED_TOOLS_DATABASE_URL/,
  ],
  ["postgresql://127.0.0.1/gate?password=hunter2", /a secret does not belong/],
  ["postgres://gate:$hunter2@127.0.0.1/gate", /a secret does not belong/],
  ["postgres://gate:1/hunter2@127.0.0.1/gate", /percent-encoded/],
  ["postgres://gate:a@hunter2@127.0.0.1/gate", /percent-encoded/],
  ["postgres://127.0.0.1/gate?password=a&hunter2", /number 2 after the \?/],
  ["postgres://127.0.0.1/gate?password=a&hunter2=b", /number 2 after the \?/],
  ["postgres://gate:1/a?hunter2=b@127.0.0.1/gate", /number 1 after the \?/],
  [
    "postgres://127.0.0.1/gate?sslmode=require&tennant=hunter2",
    /the parameter tennant/,
  ],
  ["postgres://127.0.0.1/gate?service=hunter2", /the parameter service/],
  [
    "postgres://127.0.0.1/gate?gssencmode=require",
    /wrong gssencmode; expected one of: disable, prefer/,
  ],
  ["postgres://127.0.0.1/gate?channel_binding=", /empty channel_binding/],
  ["postgres://127.0.0.1:65536/gate", /wrong port/],
  ["postgres://127.0.0.1/gate?sslmode=hunter2", /wrong sslmode/],
  ["postgres://127.0.0.1/gate?tenant=", /empty tenant/],
  ["mysql://gate:hunter2@127.0.0.1/gate", /must be like postgres:/],
]) {
  test(`the database ${database} is refused, and no password is printed`, async (t) => {
    const { stdout, stderr } = exits(
      1,
      await gateWorkspace(t, { database }).run(["policy", "check"]),
    );
    assert.match(stdout, problem);
    assert.doesNotMatch(stdout + stderr, /hunter2/);
  });
}

test("the environment's URL must be a URL, and is not quoted", async (t) => {
  const env = {
    GOVERNED_TOOLS_DATABASE_URL: "host=127.0.0.1 password=hunter2",
  };
  const { stderr } = exits(2, await gateWorkspace(t).run(["export"], { env }));
  assert.match(stderr, /GOVERNED_TOOLS_DATABASE_URL must be like postgres:/);
  assert.doesNotMatch(stderr, /hunter2/);
});

test("store copy does not quote a URL that lacks its --to", async (t) => {
  const { stderr } = exits(
    2,
    await gateWorkspace(t).run([
      "store",
      "copy",
      "postgres://gate:hunter2@127.0.0.1/gate",
    ]),
  );
  assert.match(stderr, /--to URL/);
  assert.doesNotMatch(stderr, /hunter2/);
});
