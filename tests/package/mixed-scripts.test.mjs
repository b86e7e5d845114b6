// A word that passes for another is marked wherever an approver reads arguments.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  withKey,
} from "../support/command.mjs";
import { office } from "../support/gate.mjs";
import { receiver } from "../support/receiver.mjs";

const FORGED = { note: "😀", to: "p\u0430y@example.com" };
const ORDINARY = {
  japanese: "新しいiPhoneのβ版をダウンロード",
  korean: "삼성Galaxy를 샀다",
  chinese: "请把PDF文件发给我",
  russian: "Счёт\nот IT-отдела",
};

test("the command spells out a letter of another script, and leaves ordinary text alone", async (t) => {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const check = await checksBy(server.client(KEYS.agent));
  for (const input of [FORGED, ORDINARY]) await check("pay@1", input);
  const printed = async (key, ...args) =>
    exits(0, await space.run([...args, "--url", server.url], withKey(key)))
      .stdout;

  const [forged, ordinary] = (
    await printed(KEYS.approver, "approvals", "list")
  ).split("\n\n");
  assert.match(
    forged,
    /"😀","to":"p\\u0430y@example.com"}\n +careful +a word mixes scripts/,
  );
  assert.doesNotMatch(ordinary, /careful|\\u/);
  for (const text of Object.values(ORDINARY))
    assert.ok(ordinary.includes(JSON.stringify(text)), text);

  const json = await printed(KEYS.approver, "approvals", "list", "--json");
  assert.match(json, /p\\u0430y/);
  assert.deepEqual(
    JSON.parse(json).approvals.map(({ input }) => input),
    [FORGED, ORDINARY],
  );
  assert.match(await printed(KEYS.admin, "calls"), /p\\u0430y/);
});

test("a notification that quotes the arguments says so too", async (t) => {
  const [standard, slack] = [await receiver(t), await receiver(t)];
  const notify = [
    { url: standard.url, includeInput: true },
    { url: slack.url, includeInput: true, format: "slack" },
  ];
  const { gate, check } = await office({ notify });
  t.after(() => gate.close());
  for (const input of [FORGED, ORDINARY])
    await check("pay@1", { ...input, amount: 1 });

  const told = (await standard.received(2)).map(({ data }) => [
    data.input.to,
    data.mixedScripts,
  ]);
  assert.deepEqual(told, [
    [FORGED.to, true],
    [undefined, undefined],
  ]);
  const [forged, ordinary] = (await slack.received(2)).map(({ blocks }) =>
    blocks.map(({ text }) => text.text).join("\n"),
  );
  assert.match(forged, /p\\u\{430\}y@.*\n.*mixes scripts/);
  assert.doesNotMatch(ordinary, /mixes scripts|\\u/);
});
