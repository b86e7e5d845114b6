// Values that `JSON.stringify` would empty or blow up: in a record they are kept, and in a request refused.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { describe, test } from "node:test";
import { promisify } from "node:util";
import { runInNewContext } from "node:vm";
import { office } from "../support/gate.mjs";
import { MIB, stubServer } from "../support/stub-server.mjs";

const standIn = (found) => ({ unrecorded: true, reason: `it is ${found}` });
const binary = (bytes) => ({
  ...standIn("binary data"),
  bytes: bytes.length,
  sha256: createHash("sha256").update(bytes).digest("hex"),
});

const WAYS = {
  "a result": async (server, value) =>
    assert.equal(await server.tool(() => value)({}), value),
  "a yield": async (server, value) => {
    const tool = server.tool(async function* () {
      yield value;
    });
    for await (const yielded of tool({})) assert.equal(yielded, value);
  },
  recordOutput: (server, value) =>
    server.tool(() => 1, { recordOutput: () => value })({}),
  "proxy.record": (server, output) =>
    server.client.proxy.record("s1", { checkId: "check-1", output }),
};

for (const [way, send] of Object.entries(WAYS)) {
  describe(way, () => {
    async function recorded(value) {
      const server = stubServer();
      await send(server, value);
      return server.records[0].output;
    }

    test("large binary data is its size and hash, and the rest is kept", async () => {
      const bytes = Buffer.alloc(MIB + 8, "abcdefg");
      const { buffer } = bytes;
      const part = bytes.subarray(8);
      assert.deepEqual(await recorded(bytes), binary(bytes));
      const views = [
        new Uint8Array(buffer, 8),
        new Float64Array(buffer, 8),
        new DataView(buffer, 8),
      ];
      const file = { toJSON: () => part };
      assert.deepEqual(
        await recorded({
          name: "a.png",
          deep: [{ views }],
          buffer,
          file,
          set: new Set([part]),
        }),
        {
          name: "a.png",
          deep: [{ views: Array(3).fill(binary(part)) }],
          buffer: binary(bytes),
          file: binary(part),
          set: [binary(part)],
        },
      );
    });

    test("the first 64 KiB of binary data are written out", async () => {
      const pieces = Array.from({ length: 100 }, (_, n) =>
        Buffer.alloc(16_384, n),
      );
      const expected = pieces.map((piece, n) =>
        n < 4 ? piece.toJSON() : binary(piece),
      );
      assert.deepEqual(await recorded(pieces), expected);
      const small = Uint8Array.of(7, 8);
      assert.deepEqual(await recorded([small, small.buffer]), [
        { 0: 7, 1: 8 },
        binary(small),
      ]);
    });

    test("binary data that is empty, or was transferred away, costs the record nothing else", async () => {
      const gone = new Uint8Array(8);
      const view = new DataView(gone.buffer);
      structuredClone(gone, { transfer: [gone.buffer] });
      const none = binary(Buffer.alloc(0));
      assert.deepEqual(
        await recorded({
          status: 0,
          stderr: Buffer.alloc(0),
          gone,
          rest: [view, gone.buffer],
        }),
        {
          status: 0,
          stderr: { type: "Buffer", data: [] },
          gone: none,
          rest: [none, none],
        },
      );
    });

    test("a Set, a Map and an error are recorded with what they hold", async () => {
      const error = Object.assign(new RangeError("too far"), { status: 400 });
      const value = {
        set: new Set(["a", new Set([1])]),
        byName: new Map([["a", new Date(0)]]),
        byNumber: new Map([[1, "one"]]),
        foreign: runInNewContext("new Set([2])"),
        error,
        aborted: new DOMException("stopped", "AbortError"),
      };
      assert.deepEqual(await recorded(value), {
        set: ["a", [1]],
        byName: { a: "1970-01-01T00:00:00.000Z" },
        byNumber: [[1, "one"]],
        foreign: [2],
        error: { name: "RangeError", message: "too far", status: 400 },
        aborted: { name: "AbortError", message: "stopped" },
      });
    });

    test("whatever else JSON would empty is named", async () => {
      class Account {
        #secret = "s";
        reveal() {
          return this.#secret;
        }
      }
      const cases = [
        [Number.NaN, "NaN"],
        [-Infinity, "-Infinity"],
        [new Date("never"), "an invalid Date"],
        [() => {}, "a function"],
        [/a/, "an instance of RegExp"],
        [new Headers({ cookie: "secret" }), "an instance of Headers"],
        [new Blob(["a"]), "an instance of Blob"],
        [new WeakMap(), "an instance of WeakMap"],
        [new Account(), "an instance of Account"],
      ];
      assert.deepEqual(
        await recorded(cases.map(([value]) => value)),
        cases.map(([, found]) => standIn(found)),
      );
    });

    test("anything else is as JSON writes it, and each getter is read once", async () => {
      let reads = 0;
      const shared = { a: 1 };
      const value = {
        boxes: [Object(1), Object("a"), Object(false), undefined, null],
        twice: [shared, shared],
        bare: Object.assign(Object.create(null), { b: 2 }),
        instance: new (class {
          c = 3;
        })(),
        keyed: [{ toJSON: (key) => key }],
        raw: JSON.rawJSON("1.50"),
        url: new URL("https://example.test/"),
        empty: {},
        method() {},
        get counted() {
          reads++;
          return "read";
        },
      };
      const output = await recorded(value);
      assert.equal(reads, 1);
      assert.deepEqual(output, JSON.parse(JSON.stringify(value)));
    });
  });
}

test("an error that is given to proxy.record keeps its message", async () => {
  const { client, records } = stubServer();
  await client.proxy.record("s1", {
    checkId: "check-1",
    error: new TypeError("declined"),
  });
  assert.deepEqual(records[0].error, {
    name: "TypeError",
    message: "declined",
  });
  const output = [];
  output.push(output);
  await assert.rejects(
    client.proxy.record("s1", { checkId: "check-1", output }),
    {
      code: "invalid_argument",
      message: /circular/,
    },
  );
});

test("large binary data that is thrown is recorded as its size and hash", async () => {
  const [server, bytes] = [stubServer(), new Uint8Array(MIB)];
  await assert.rejects(
    server.tool(() => Promise.reject(bytes))({}),
    (error) => error === bytes,
  );
  assert.deepEqual(JSON.parse(server.records[0].error.message), binary(bytes));
});

test("a process with a small heap outlives a result of 20 MB", async () => {
  const program = `
    import { stubServer } from "${new URL("../support/stub-server.mjs", import.meta.url)}";
    const server = stubServer();
    await server.tool(() => ({ files: [Buffer.alloc(20e6), new Uint8Array(20e6)] }))({});
    console.log(JSON.stringify(server.records[0].output));`;
  const flags = [
    "--max-old-space-size=64",
    "--input-type=module",
    "-e",
    program,
  ];
  const { stdout } = await promisify(execFile)(process.execPath, flags);
  assert.deepEqual(JSON.parse(stdout), {
    files: Array(2).fill(binary(Buffer.alloc(20e6))),
  });
});

describe("a request", () => {
  test("check, explain and a flow's trigger refuse what a governed tool refuses", async () => {
    const { admin, check } = await office();
    const sends = [
      (input) => check("read@1", input),
      (input) =>
        admin.gate.explain({ agentName: "bot", skillRef: "read@1", input }),
      (input) => admin.flows.trigger("flow", input),
    ];
    const hidden = [
      new Set(["eve"]),
      new Map([["eve", 1]]),
      Number.NaN,
      () => {},
      { toJSON: () => "ana" },
    ];
    for (const send of sends)
      for (const to of hidden)
        await assert.rejects(send({ to }), {
          code: "invalid_input",
          path: ["to"],
        });
    assert.deepEqual((await admin.gate.calls()).items, []);
    assert.equal(
      (await check("read@1", { at: new Date(0), none: undefined })).allowed,
      true,
    );
  });

  test("no other is sent with a member emptied", async () => {
    const { admin } = await office();
    const limits = {
      skills: new Map([["read@1", { maxInvocationsPerRun: 1 }]]),
    };
    await assert.rejects(admin.roles.create({ name: "loose", limits }), {
      code: "invalid_argument",
      message: /"skills" is an instance of Map/,
    });
    await assert.rejects(
      admin.users.issueKey("plain@example.test", {
        expiresAt: new Date("never"),
      }),
      {
        code: "invalid_argument",
        message: /"expiresAt" is an invalid Date/,
      },
    );
  });
});
