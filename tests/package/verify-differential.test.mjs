import assert from "node:assert/strict";
import { test } from "node:test";
import { verifyBundle } from "governed-tools";
import {
  bundleOf,
  eventHash,
  officialVerdict,
  recordedBundle,
  resigned,
} from "../support/bundles.mjs";
import { placesIn, seeded } from "../support/seeded.mjs";

const ODD_VALUES = [
  null,
  true,
  0,
  1,
  -1,
  2,
  1.5,
  "",
  "1",
  "2",
  "full",
  "run",
  "\uD800",
  [],
  {},
  ["1"],
  [null],
];
const ODD_TEXT = [
  ...'{}[]",:\\ \n0-e.=_/Aé',
  "\\u0041",
  "\\ud800",
  "1e999",
  "null",
];
const SIGNED = [
  "bundleKind",
  "schemaVersion",
  "instanceId",
  "runId",
  "count",
  "firstSeq",
  "lastSeq",
  "headHash",
];

const structural = (change) => (text, random) => {
  const bundle = JSON.parse(text);
  change(bundle, random);
  return JSON.stringify(bundle, null, random.pick([0, 2]));
};

/** Half of the places come from the manifest, which would otherwise be lost among the events. */
const somePlace = (bundle, random) =>
  random.pick(placesIn(random.chance(0.5) ? bundle : bundle.manifest));

const splice = (text, at, removed, added) =>
  text.slice(0, at) + added + text.slice(at + removed);

const MUTATIONS = {
  "replace a value": structural((bundle, random) => {
    const [container, key] = somePlace(bundle, random);
    container[key] = random.pick(ODD_VALUES);
  }),
  "remove a member": structural((bundle, random) => {
    const [container, key] = somePlace(bundle, random);
    delete container[key];
  }),
  "add a member": structural((bundle, random) => {
    const [container] = somePlace(bundle, random);
    container[random.pick(["extra", "seq", "payload", "runId"])] ??=
      random.pick(ODD_VALUES);
  }),
  "edit a string": structural((bundle, random) => {
    const [container, key] = somePlace(bundle, random);
    const text = String(container[key]);
    container[key] = splice(
      text,
      random.below(text.length + 1),
      random.below(2),
      random.pick(ODD_TEXT),
    );
  }),
  "move, drop or repeat an event": structural(({ events }, random) => {
    const moved = events.splice(random.below(events.length), 1);
    for (let copies = random.below(3); copies > 0; copies--)
      events.splice(random.below(events.length + 1), 0, ...moved);
  }),
  "renumber an event": structural(({ events }, random) => {
    Object.assign(random.pick(events) ?? {}, {
      seq: random.pick([String(random.below(60)), random.below(60)]),
    });
  }),
  "edit an event and hash it again": structural(({ events }, random) => {
    const event = Object.assign(random.pick(events) ?? {}, {
      payload: { edited: true },
    });
    event.hash = eventHash(event);
  }),
  "sign a changed manifest": structural((bundle, random) => {
    const value = random.pick(ODD_VALUES.filter((odd) => odd !== "\uD800"));
    bundle.manifest = resigned(bundle.manifest, {
      [random.pick(SIGNED)]: value,
    });
  }),
  "repeat a key": (text, random) => {
    const { index, 0: key } = random.pick([...text.matchAll(/"\w+": /g)]);
    return splice(
      text,
      index,
      0,
      `${key}${JSON.stringify(random.pick(ODD_VALUES))},`,
    );
  },
  "edit the text": (text, random) =>
    splice(
      text,
      random.below(text.length),
      random.below(3),
      random.pick(ODD_TEXT),
    ),
};

const isPlainBase64 = (text) =>
  typeof text === "string" &&
  Buffer.from(text, "base64").toString("base64") === text;

/** The only grounds on which we may refuse what the official verifier accepts. */
function isListedStrictness(code, { manifest }) {
  if (code === "signature_invalid") return !isPlainBase64(manifest.signature);
  return [
    "duplicate_key",
    "unknown_field",
    "seq_not_rising",
    "unknown_schema_version",
  ].includes(code);
}

/** A reason that quotes a list or an object has it as JSON from us, and as `[object Object]` from them. */
function sameReason(ours, theirs, { manifest }) {
  const quotesContainer = [
    manifest?.count,
    manifest?.bundleKind,
    manifest?.runId,
  ].some((value) => value === Object(value));
  const words = ({ reason }) =>
    reason?.split(" ", quotesContainer ? 2 : undefined).join(" ");
  return words(ours) === words(theirs);
}

async function officialOrNothing(text, options) {
  try {
    return await officialVerdict(text, options);
  } catch {
    return undefined;
  }
}

test("5,000 mutated bundles: never laxer than the official verifier, and stricter only as listed", async () => {
  const random = seeded(5);
  const originals = ["full.json", "run.json", "run.json", "run-empty.json"].map(
    recordedBundle,
  );
  const pinned = { expectedPublicKeyPem: recordedBundle("public-key.pem") };
  const tally = { accepted: 0, stricter: 0, refused: 0 };
  const differences = [];
  for (let round = 0; round < 5000; round++) {
    const [name, mutate] = random.pick(Object.entries(MUTATIONS));
    const text = mutate(random.pick(originals), random);
    const options = random.chance(0.2) ? pinned : {};
    const [ours, theirs] = [
      await verifyBundle(text, options),
      await officialOrNothing(text, options),
    ];
    const isStricter =
      !ours.ok && theirs && isListedStrictness(ours.code, JSON.parse(text));
    const agrees = theirs
      ? ours.ok === theirs.ok && sameReason(ours, theirs, JSON.parse(text))
      : !ours.ok;
    if (!agrees && !isStricter) differences.push({ round, name, ours, theirs });
    tally[ours.ok ? "accepted" : theirs?.ok ? "stricter" : "refused"] += 1;
  }
  assert.deepEqual(differences, []);
  assert.ok(
    Object.values(tally).every((count) => count > 100),
    JSON.stringify(tally),
  );
});

const CHARACTERS = [
  ...'ab1 "\\/\b\f\n\r\t\0\x1f\x7f\x80é\u2028\uD7FF\uE000\uFB33\uFFFF😀\u{10FFFF}',
];

function randomJson(random, depth) {
  const text = () =>
    random.text(CHARACTERS, random.below(random.pick([3, 20])));
  const children = () =>
    Array.from({ length: random.below(6) }, () =>
      randomJson(random, depth - 1),
    );
  const anyDouble = () =>
    new Float64Array(
      Uint32Array.of(random.below(2 ** 32), random.below(0x7ff0_0000)).buffer,
    )[0];
  const scalars = [
    text,
    () =>
      random.pick([
        null,
        true,
        false,
        0,
        1e21,
        1e-7,
        5e-324,
        Number.MAX_VALUE,
        2 ** 53,
      ]),
    () => random.pick([1, -1]) * anyDouble(),
    () =>
      Math.round(random.fraction() * 10 ** random.below(23)) /
      10 ** random.below(9),
  ];
  const object = () =>
    Object.fromEntries(
      children().map((child) => [
        random.pick([text(), random.below(20)]),
        child,
      ]),
    );
  return random.pick(
    depth > 0 ? [...scalars, children, object, object] : scalars,
  )();
}

/** The same value in one of its many spellings. */
function respelled(value, random) {
  const spell = (inner) => respelled(inner, random);
  if (typeof value === "number")
    return random.pick([
      String(value),
      value.toExponential(20),
      value.toPrecision(17),
    ]);
  if (typeof value === "string" && random.chance(0.3)) {
    return `"${value.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)}"`;
  }
  if (Array.isArray(value)) return `[ ${value.map(spell).join(" ,")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const members = Object.entries(value).map(
    ([key, member]) => `${spell(key)} :${spell(member)}`,
  );
  return `{${(random.chance(0.5) ? members.reverse() : members).join(",\n")} }`;
}

test("3,000 random payloads, in any spelling, hash as the official canonicalJson does", async () => {
  const random = seeded(8785);
  const { manifest, events } = bundleOf(
    Array.from({ length: 3000 }, () => randomJson(random, 4)),
  );
  const verdict = await verifyBundle(respelled({ manifest, events }, random));
  assert.equal(
    verdict.count,
    3000,
    `${verdict.reason}: ${JSON.stringify(events[verdict.failedSeq - 1]?.payload)}`,
  );
});
