// Whatever a reader accepts, real programs read the same way.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { tmpdir } from "node:os";
import { join, posix } from "node:path";
import { test } from "node:test";
import { scratchFolder } from "../../support/programs.mjs";
import { seeded } from "../../support/seeded.mjs";
import { condition } from "./evaluate.mjs";

const ROUNDS = 5 * Number(process.env.RULES_ROUNDS ?? 2000);

/** Puts up to three of the `pieces` into one of the `samples` each round. Keeps what `reading` can evaluate. */
async function accepted(t, reading, samples, pieces) {
  const [random, { on }, texts] = [seeded(19), condition(reading), new Set()];
  for (let round = 0; round < ROUNDS; round++) {
    const letters = [...random.pick(samples)];
    for (let edits = random.below(4); edits > 0; edits--) {
      letters.splice(
        random.below(letters.length + 1),
        random.below(2),
        random.pick(pieces),
      );
    }
    const text = letters.join("");
    if (!(await on({ text })).error) texts.add(text);
  }
  t.diagnostic(`${texts.size} different texts accepted of ${ROUNDS}`);
  assert.ok(texts.size > 300 && samples.every((sample) => texts.has(sample)));
  return [...texts];
}

const inPython = (reader, texts) =>
  JSON.parse(
    execFileSync("python3", [join(import.meta.dirname, "read.py"), reader], {
      input: JSON.stringify(texts),
      maxBuffer: Infinity,
    }),
  );

async function assertHolds({ on }, args) {
  assert.deepEqual(await on(args), { holds: true }, JSON.stringify(args));
}

const PUNCTUATION = [
  ..."!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~ \t\n\ré。\u00a0aZ01",
];
const DEFAULT_PORTS = {
  http: "80",
  https: "443",
  ws: "80",
  wss: "443",
  ftp: "21",
};

test("url() agrees with Node's URL and Python's urllib", async (t) => {
  const texts = await accepted(
    t,
    "url(args.text).getScheme() != ''",
    [
      "https://Api.example.test/a/b.c?q=1#f",
      "HTTP://10.0.0.1:8080",
      "wss://a-b.test:443/x%2Fy",
      "s3://bucket/k",
    ],
    [...PUNCTUATION, "..", "/../", "//", "%2e", "%41", "%2f", "0x", ".1", ":0"],
  );
  const agrees = condition(`[url(args.text)].all(u,
    [u.getScheme(), u.getHostname(), u.getPort(), u.getEscapedPath()] == [args.scheme, args.host, args.port, args.path])`);
  for (const [index, python] of inPython("url", texts).entries()) {
    const [text, node] = [texts[index], new URL(texts[index])];
    await assertHolds(agrees, { text, ...python, path: node.pathname || "/" });
    const port =
      python.port === DEFAULT_PORTS[python.scheme] ? "" : python.port;
    assert.deepEqual(
      [node.protocol, node.hostname, node.port, node.username],
      [`${python.scheme}:`, python.host, port, ""],
      text,
    );
  }
});

test("email() agrees with Python's email", async (t) => {
  const texts = await accepted(
    t,
    "email(args.text).getDomain() != ''",
    ["First.Last+tag@Mail.example.test", "o'k@a.test"],
    [...PUNCTUATION, "=?utf-8?q?a?=", "@b.test", "(c)", "<b@b.test>"],
  );
  const agrees = condition(
    "email(args.text).getAddress() == args.address && email(args.text).getDomain() == args.domain",
  );
  for (const [index, { addresses, domains, legacy }] of inPython(
    "email",
    texts,
  ).entries()) {
    const text = texts[index];
    assert.deepEqual([addresses, legacy], [[text], [text]]);
    await assertHolds(agrees, {
      text,
      address: text.toLowerCase(),
      domain: domains[0].toLowerCase(),
    });
  }
});

test("path() agrees with Node's path", async (t) => {
  const inside = "path(args.text).within('/srv/app')";
  const texts = await accepted(
    t,
    inside,
    ["/srv/app/a/.env", "/srv/app/../b.pem"],
    [...PUNCTUATION, "/..", "/../", "/./"],
  );
  const agrees = condition(
    `${inside} == args.inside && path(args.text).glob('**/.env') == args.isEnv`,
  );
  for (const text of texts) {
    const resolved = posix.resolve(text);
    const isEnv = posix.basename(resolved).toLowerCase() === ".env";
    await assertHolds(agrees, {
      text,
      inside: `${resolved}/`.startsWith("/srv/app/"),
      isEnv,
    });
  }
});

for (const shell of ["sh", "bash"]) {
  test(`words() gives the words that ${shell} does`, async (t) => {
    const texts = await accepted(
      t,
      "size(words(args.text)) > 0",
      ["show -n=1 a.txt", String.raw`show 'a $b' "c \" d" e\ f`],
      [...PUNCTUATION, "''", '""', "\\\n", "$A", "{a,b}", " ~", "=~"],
    );
    // Each command's words become the arguments of a function that prints them. A file gives a glob something to find.
    const script = [
      'print() { printf \'%s\\0\' "$#" "$@"; }',
      ...texts.map((text) => `print ${text}`),
    ].join("\n");
    const cwd = scratchFolder(t, tmpdir(), {
      "a.txt": "",
      script: `${script}\n`,
    });
    const printed = execFileSync(shell, ["script"], {
      cwd,
      encoding: "utf8",
      maxBuffer: Infinity,
    }).split("\0");
    const agrees = condition("words(args.text) == args.words");
    for (const text of texts)
      await assertHolds(agrees, {
        text,
        words: printed.splice(0, Number(printed.shift())),
      });
    assert.deepEqual(printed, [""]);
  });
}
