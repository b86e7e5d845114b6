// No option may trap the instance, or reach an error's message, however it is made.
import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import {
  createClient,
  createGate,
  governedTool,
  verifyBundle,
} from "governed-tools";
import { sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import { office } from "../support/gate.mjs";

const baseUrl = "http://stub.test";
const client = { submit: () => assert.fail("nothing is submitted") };

const cyclic = ["secret"];
cyclic.push(cyclic);
let deep = ["secret"];
for (let level = 0; level < 200_000; level++) deep = [deep];
const revoked = Proxy.revocable(() => {}, {});
revoked.revoke();

const ODD_VALUES = {
  cyclic,
  deep,
  buffer: new Uint8Array(64 << 20),
  "long string": "secret".repeat(3 << 20),
  symbol: Symbol("secret"),
  BigInt: 1n,
  "throwing toJSON": { toJSON: () => assert.fail("it is not read") },
  function: () => "secret",
};

/** Each takes a value for an option that holds a string, a number or an enum's name. */
const PLACES = [
  [["apiKey"], (apiKey) => createClient({ baseUrl, apiKey })],
  [["timeoutMs"], (timeoutMs) => createClient({ baseUrl, timeoutMs })],
  [["record"], (record) => createClient({ baseUrl, record })],
  [
    ["expectedPublicKeyPem"],
    (expectedPublicKeyPem) => verifyBundle("{}", { expectedPublicKeyPem }),
  ],
  [
    ["keeperhub", "token"],
    (token) =>
      sbo3lKeeperHubTool({ client, keeperhub: { webhookUrl: baseUrl, token } }),
  ],
];

async function assertCoreWorks() {
  const { check } = await office();
  assert.equal((await check("read@1", {})).allowed, true);
}

for (const [name, value] of Object.entries(ODD_VALUES)) {
  test(`an option of the wrong kind is refused by its path: ${name}`, async () => {
    for (const [path, use] of PLACES) {
      await assert.rejects(
        async () => use(value),
        (error) => {
          assert.deepEqual([error.code, error.path], ["invalid_option", path]);
          return !inspect(error).includes("secret");
        },
      );
    }
    await assertCoreWorks();
  });
}

test("what a getter or a proxy throws reaches the caller as it is", async () => {
  const failure = new Error("unreadable");
  const fail = () => assert.fail(failure);
  const throwing = (name) =>
    Object.defineProperty({ baseUrl }, name, { get: fail });
  const gate = createGate();
  for (const use of [
    () => createClient(throwing("retries")),
    () => gate.exportBundle(new Proxy({}, { ownKeys: fail })),
    () => gate.exportBundle(new Proxy({}, { get: fail })),
    () =>
      sbo3lKeeperHubTool({ client, keeperhub: new Proxy({}, { get: fail }) }),
  ]) {
    assert.throws(use, (error) => error === failure);
  }
  assert.throws(() => createClient({ baseUrl, apiKey: revoked.proxy }), {
    code: "invalid_option",
  });
  assert.equal((await verifyBundle(gate.exportBundle())).ok, true);
});

test("an inherited option counts, and one that is not ours is never read", async () => {
  const options = Object.create({
    baseUrl,
    fetch: () => Response.json({ status: "inherited" }),
  });
  const other = Object.defineProperty({}, "other", {
    enumerable: true,
    get: () => assert.fail("it is read"),
  });
  assert.deepEqual(await createClient(options).health(other), {
    status: "inherited",
  });
});

test("a misspelt option inside another gets its path and a suggestion", () => {
  const options = { approval: { waitMS: 1 } };
  assert.throws(
    () =>
      governedTool(
        createClient({ baseUrl }),
        "s",
        "bot",
        "read@1",
        () => {},
        options,
      ),
    {
      path: ["approval", "waitMS"],
      message: /did you mean "waitMs"/,
    },
  );
});
