import assert from "node:assert/strict";
import { createPublicKey, hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import { describe, test } from "node:test";
import { verifyBundle } from "governed-tools";
import {
  bundleOf,
  officialVerdict,
  recordedBundle,
  resigned,
  signerPem,
} from "../support/bundles.mjs";

const full = recordedBundle("full.json");
const serverPem = recordedBundle("public-key.pem");
const bytesOf = (text) => new TextEncoder().encode(text);

function* chunksOf(bytes, size) {
  for (let at = 0; at < bytes.length; at += size)
    yield bytes.subarray(at, at + size);
}

function edited(change) {
  const bundle = JSON.parse(full);
  change(bundle);
  return JSON.stringify(bundle);
}

const nested = (depth) =>
  JSON.parse(`${"[".repeat(depth)}${"]".repeat(depth)}`);

describe("the official verifier's vectors", () => {
  const folder = new URL(
    "../vectors/",
    import.meta.resolve("@makerchecker/proof-verifier"),
  );
  const read = (name) => readFileSync(new URL(name, folder), "utf8");
  for (const { file, expect, pinKey, reasonContains } of JSON.parse(
    read("index.json"),
  ).cases) {
    test(`${file}${pinKey ? ", pinned" : ""}`, async () => {
      const options = pinKey ? { expectedPublicKeyPem: read(pinKey) } : {};
      const { code, pinned, ...verdict } = await verifyBundle(
        read(file),
        options,
      );
      assert.equal(verdict.ok, expect === "pass");
      assert.deepEqual(verdict, await officialVerdict(read(file), options));
      if (verdict.ok) assert.equal(pinned, Boolean(pinKey));
      else assert.ok(code && verdict.reason.includes(reasonContains));
    });
  }
});

for (const name of ["full.json", "run.json", "run-empty.json"]) {
  test(`the server's own ${name} verifies under its key`, async () => {
    const text = recordedBundle(name);
    const verdict = await verifyBundle(text, {
      expectedPublicKeyPem: serverPem,
    });
    assert.deepEqual(verdict, {
      ...(await officialVerdict(text)),
      ok: true,
      pinned: true,
    });
  });
}

describe("every kind of source gives the same verdict", async () => {
  const bundle = bundleOf([
    { note: "é€😀".repeat(40_000) },
    { "\u{1F600}": 1, "\uFB33": 2 },
  ]);
  const text = JSON.stringify(bundle, null, 2);
  const bytes = bytesOf(text);
  const expected = {
    ...(await officialVerdict(text)),
    ok: true,
    pinned: false,
  };
  const sources = {
    text: () => text,
    "text shifted by one unit": () => ` ${text}`,
    "text shifted by two units": () => `  ${text}`,
    "a parsed object": () => bundle,
    "a Uint8Array": () => bytes,
    "an ArrayBuffer": () => bytes.buffer,
    "a view into a larger buffer": () =>
      new DataView(bytesOf(`xx${text}yy`).buffer, 2, bytes.length),
    "a Blob": () => new Blob([bytes]),
    "a web stream": () => ReadableStream.from(chunksOf(bytes, 1001)),
    "a Node stream": () => Readable.from(chunksOf(Buffer.from(bytes), 4097)),
    "a Node stream with an encoding": () =>
      Readable.from([Buffer.from(bytes)], { objectMode: false }).setEncoding(
        "utf8",
      ),
    "chunks that split characters": () => Readable.from(chunksOf(bytes, 7)),
  };
  for (const [name, source] of Object.entries(sources)) {
    test(name, async () =>
      assert.deepEqual(await verifyBundle(source()), expected),
    );
  }
});

describe("files as people save them", () => {
  const bundle = bundleOf([
    { name: "Zoë 😀", path: "a/b", amount: 1.5, big: 1e21 },
    nested(2000),
  ]);
  const compact = JSON.stringify(bundle);
  const reversed = (_key, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).reverse())
      : value;
  const variants = {
    "compact, nested 2,000 deep": compact,
    "indented with tabs": JSON.stringify(JSON.parse(full), null, "\t"),
    CRLF: `${full.replaceAll("\n", "\r\n")}\r\n`,
    "a BOM": `\uFEFF${full}`,
    "keys in reverse, so the manifest comes last": JSON.stringify(
      JSON.parse(full),
      reversed,
    ),
    "non-ASCII as escapes": compact.replace(
      /[^ -~]/g,
      (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
    ),
    "slashes as escapes": compact.replaceAll("/", "\\/"),
    "numbers spelled another way": compact
      .replace(":1.5,", ":15.0E-1,")
      .replace("1e+21", `1${"0".repeat(21)}`),
  };
  for (const [name, text] of Object.entries(variants)) {
    test(name, async () => {
      for (const source of [text, Readable.from(chunksOf(bytesOf(text), 1))]) {
        const { ok, reason } = await verifyBundle(source);
        assert.equal(ok, true, reason);
      }
    });
  }

  test("a pin as PEM with a BOM and CRLF, or as hex", async () => {
    const hex = createPublicKey(serverPem)
      .export({ type: "spki", format: "der" })
      .subarray(-32)
      .toString("hex");
    for (const pin of [
      `\uFEFF${serverPem.replaceAll("\n", "\r\n")}`,
      `${hex}\n`,
    ]) {
      assert.equal(
        (await verifyBundle(full, { expectedPublicKeyPem: pin })).pinned,
        true,
      );
    }
  });
});

describe("refuses what fools the official verifier", () => {
  const cases = [
    [
      "duplicate_key",
      "in a payload",
      full.replace('"payload": {', '"payload": {"instanceId": "forged",'),
    ],
    [
      "duplicate_key",
      "in an event",
      full.replace('"payload":', '"payload": {"forged": true}, "payload":'),
    ],
    [
      "duplicate_key",
      "in the manifest",
      full.replace('"count":', '"count": 0, "count":'),
    ],
    ["duplicate_key", "at the top", full.replace("{", '{"events": [],')],
    [
      "unknown_field",
      "on an event",
      edited(({ events }) => Object.assign(events[3], { approved: true })),
    ],
    [
      "unknown_field",
      "on the manifest",
      edited(({ manifest }) => Object.assign(manifest, { audited: true })),
    ],
    [
      "seq_not_rising",
      "in the middle",
      edited(({ events }) => Object.assign(events[3], { seq: "2" })),
    ],
    [
      "seq_not_rising",
      "repeated",
      edited(({ events }) => Object.assign(events[3], { seq: events[2].seq })),
    ],
    [
      "signature_invalid",
      "with junk",
      full.replace('"signature": "', '"signature": "!!'),
    ],
    [
      "unknown_schema_version",
      "though signed",
      edited((bundle) =>
        Object.assign(bundle, {
          manifest: resigned(bundle.manifest, { schemaVersion: 2 }),
        }),
      ),
    ],
    ["invalid_pin", "when empty", full, { expectedPublicKeyPem: "" }],
  ];
  for (const [code, where, text, options] of cases) {
    test(`${code} ${where}`, async () => {
      assert.equal((await officialVerdict(text, options)).ok, true);
      assert.equal((await verifyBundle(text, options)).code, code);
    });
  }
});

describe("any input gets a verdict", () => {
  const cycle = {};
  cycle.manifest = cycle;
  const cases = [
    ["not_a_bundle", "null", null],
    ["not_a_bundle", "undefined", undefined],
    ["not_a_bundle", "a number", 7],
    ["not_a_bundle", "an array", []],
    ["not_a_bundle", "an object with a cycle", cycle],
    [
      "not_a_bundle",
      "a parsed 1e999 where null was signed",
      JSON.parse(full.replace('"run_id": null', '"run_id": 1e999')),
    ],
    ["not_a_bundle", "events that are no list", { manifest: {}, events: {} }],
    ["invalid_json", "nothing", ""],
    ["invalid_json", "a cut-off file", full.slice(0, 9000)],
    ["invalid_json", "text after the bundle", `${full}x`],
    [
      "invalid_json",
      "bytes that are not UTF-8",
      Buffer.from(full.replace("genesis", "g\xe9n"), "latin1"),
    ],
    [
      "count_mismatch",
      "a null event",
      edited(({ events }) => events.push(null)),
    ],
    [
      "number_overflow",
      "1e999",
      full.replace('"payload": {', '"payload": {"n": 1e999,'),
    ],
    ["too_deep", "200,000 levels", `{"events":${"[".repeat(200_000)}`],
    [
      "too_large",
      "an event over 16 MiB",
      `{"events":["${"x".repeat(17 << 20)}"]}`,
    ],
  ];
  for (const [code, name, source] of cases) {
    test(name, async () =>
      assert.equal((await verifyBundle(source)).code, code),
    );
  }
});

test("a bundle may nest 2,048 levels, and no more", async () => {
  const withDepth = (levels) =>
    verifyBundle(JSON.stringify(bundleOf([nested(levels - 3)])));
  assert.equal((await withDepth(2048)).ok, true);
  assert.equal((await withDepth(2049)).code, "too_deep");
});

test("an event may take 16 MiB, and no more", async () => {
  const overhead = JSON.stringify(bundleOf([""]).events[0]).length;
  const withSize = (bytes) =>
    verifyBundle(bundleOf(["x".repeat(bytes - overhead)]));
  assert.equal((await withSize(16 << 20)).ok, true);
  assert.equal((await withSize((16 << 20) + 1)).code, "too_large");
});

test("a lone surrogate in text is not mistaken for the U+FFFD that was signed", async () => {
  const text = JSON.stringify(bundleOf([{ note: "\uFFFD" }]));
  assert.equal((await verifyBundle(text)).ok, true);
  const { code, path } = await verifyBundle(text.replace("\uFFFD", "\uD800"));
  assert.deepEqual(
    { code, path },
    { code: "ill_formed_string", path: "$.payload.note" },
  );
});

test("of several tampered events the first is named, whatever their lengths", async () => {
  const lengths = Array.from(
    { length: 130 },
    (_, index) => (index % 7 === 0 ? 5000 : 0) + index,
  );
  const { manifest, events } = bundleOf(
    lengths.map((length) => "x".repeat(length)),
  );
  assert.equal((await verifyBundle({ manifest, events })).ok, true);
  for (const event of events.toReversed()) {
    event.payload = event.payload.replace("x", "y");
    const { code, failedSeq } = await verifyBundle({ manifest, events });
    assert.deepEqual([code, failedSeq], ["hash_mismatch", event.seq]);
  }
});

test("an event's hash counts only as 64 lower-case hex digits", async () => {
  const { manifest, events } = bundleOf([{}]);
  const [event] = events;
  for (const spelled of [
    event.hash.toUpperCase(),
    `${event.hash}0`,
    event.hash.slice(0, -8),
  ]) {
    const signed = resigned(manifest, {
      headHash: spelled,
      eventHashesDigest: hash("sha256", spelled),
    });
    assert.equal(
      (
        await verifyBundle({
          manifest: signed,
          events: [{ ...event, hash: spelled }],
        })
      ).code,
      "hash_mismatch",
    );
  }
});

test("a misspelt pin is refused instead of leaving the bundle unpinned", async () => {
  await assert.rejects(verifyBundle(full, { publicKey: signerPem }), {
    code: "invalid_option",
  });
});

test("onProgress counts bytes and events up to the totals", async () => {
  const bytes = bytesOf(
    JSON.stringify(
      bundleOf(Array.from({ length: 3000 }, (_, index) => ({ index }))),
    ),
  );
  const seen = [];
  await verifyBundle(bytes, { onProgress: (progress) => seen.push(progress) });
  assert.ok(seen.length > 2);
  assert.ok(
    seen.every(
      (progress, index) =>
        index === 0 || progress.bytes >= seen[index - 1].bytes,
    ),
  );
  assert.deepEqual(seen.at(-1), { bytes: bytes.length, events: 3000 });
});

test("an endless stream is cancelled once it cannot be a bundle", async () => {
  let cancelled = false;
  const endless = new ReadableStream({
    pull: (controller) => controller.enqueue(bytesOf("not JSON")),
    cancel() {
      cancelled = true;
    },
  });
  assert.equal((await verifyBundle(endless)).code, "not_a_bundle");
  assert.equal(cancelled, true);
});

test("a stream that fails rejects with its own error, which is no verdict on the bundle", async () => {
  const failure = new Error("disk gone");
  async function* failing() {
    yield bytesOf(full.slice(0, 100));
    throw failure;
  }
  await assert.rejects(verifyBundle(failing()), (error) => error === failure);
});
