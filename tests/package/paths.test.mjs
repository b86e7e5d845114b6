// `pathScope`: whatever it allows, Node resolves to a place inside the prefix.
import assert from "node:assert/strict";
import { posix, win32 } from "node:path";
import { test } from "node:test";
import { createGate } from "governed-tools";
import { seeded } from "../support/seeded.mjs";

/** A function that tells whether a gate with this prefix allows a path. */
async function scopeOf(prefix) {
  const limits = {
    skills: { "read@1": { pathScope: { field: "path", prefix } } },
  };
  const policy = {
    skills: { "read@1": {} },
    roles: { reader: { grants: ["read@1"], limits } },
    agents: { bot: { role: "reader" } },
  };
  const { proxy } = createGate({ policy }).client();
  const { session } = await proxy.openSession({ label: "paths" });
  return async (path) => {
    const answer = await proxy.check(session.id, {
      agentName: "bot",
      skillRef: "read@1",
      input: { path },
    });
    if (!answer.allowed) assert.equal(answer.code, "limit_path");
    return answer.allowed;
  };
}

async function assertScope(prefix, { inside, outside }) {
  const allows = await scopeOf(prefix);
  for (const path of inside) assert.equal(await allows(path), true, path);
  for (const path of outside) assert.equal(await allows(path), false, path);
}

test("a path with a backslash must be inside under both readings of it", () =>
  assertScope("/srv/public", {
    inside: ["/srv/public/a\\b"],
    outside: [
      "/srv/public/a\\b/../../secret.txt",
      "/srv/public\\x/../secret.txt",
      "/srv/public/..\\secret.txt",
      "\\srv\\public\\a",
    ],
  }));

test("a drive prefix follows Windows' rules", () =>
  assertScope("C:\\Users\\me\\docs", {
    inside: ["c:/users/ME/docs/a.txt", "C:\\Users\\me\\docs\\a\\..\\b"],
    outside: [
      "C:Users\\me\\docs",
      "\\Users\\me\\docs",
      "\\\\?\\C:\\Users\\me\\docs",
      ...["..\\a", ".. \\a", "a.", "a.txt:stream", "NUL.txt"].map(
        (name) => `C:\\Users\\me\\docs\\${name}`,
      ),
    ],
  }));

test("a share prefix cannot be left", () =>
  assertScope("\\\\files\\team", {
    inside: ["\\\\FILES\\team\\a", "//files/team"],
    outside: [
      "\\\\files\\team\\..\\hr",
      "\\\\files\\hr\\..\\team",
      "\\files\\team",
    ],
  }));

function resolvesInside(rules, path, prefix) {
  const way = rules.relative(prefix, path);
  return (
    rules.isAbsolute(path) &&
    !rules.isAbsolute(way) &&
    way.split(rules.sep)[0] !== ".."
  );
}

const NAMES = [
  "..",
  "..",
  "..",
  ".",
  "",
  "a",
  "b",
  "srv",
  "docs",
  "DOCS",
  "team",
  "docs.",
  ".. ",
  "C:",
  "nul",
];
const SEPARATORS = ["/", "/", "\\", "\\", "//"];
const ROOTS = [
  "",
  "/",
  "\\",
  "C:",
  "c:\\",
  "D:\\",
  "//files/",
  "\\\\?\\",
  "\\\\.\\",
];

for (const [prefix, rules] of [
  ["/srv/docs", posix],
  ["/srv/a\\b", posix],
  ["C:\\srv\\docs", win32],
  ["c:/", win32],
  ["\\\\files\\team", win32],
  ["\\\\files\\team\\docs", win32],
]) {
  test(`whatever ${prefix} allows resolves inside it`, async () => {
    const [allows, random] = [await scopeOf(prefix), seeded(11)];
    const step = () => random.pick(SEPARATORS) + random.pick(NAMES);
    let allowed = 0;
    for (let round = 0; round < 2000; round++) {
      const start = random.chance(0.7)
        ? prefix
        : random.pick(ROOTS) + random.pick(NAMES);
      const path =
        start + Array.from({ length: 1 + random.below(5) }, step).join("");
      if (!(await allows(path))) continue;
      allowed++;
      assert.ok(resolvesInside(rules, path, prefix), path);
      assert.ok(
        resolvesInside(
          rules,
          path.replaceAll("\\", "/"),
          prefix.replaceAll("\\", "/"),
        ),
        path,
      );
    }
    assert.ok(allowed > 200, `only ${allowed} paths were allowed`);
  });
}
