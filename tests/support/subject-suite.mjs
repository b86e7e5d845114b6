// What subjects and their erasure must do on every store.
import assert from "node:assert/strict";
import { test } from "node:test";

const tagsIn = (events) =>
  events
    .filter((event) => event.event_type === "proxy.session.opened")
    .map(({ payload }) => payload.subjectTag)
    .filter(Boolean);

const open = async ({ runner }, subject) =>
  (await runner.proxy.openSession({ label: `for ${subject}`, subject })).session
    .id;

/** `office(t)` is the store suite's. */
export function subjectTests(office) {
  test("gates that open sessions for a new subject at once give it one tag", async (t) => {
    const one = await office(t);
    const two = await one.another();
    await Promise.all([one, two, one, two].map((desk) => open(desk, "Zelda")));
    await open(two, "zelda");
    const tags = tagsIn(await one.events());
    assert.deepEqual(
      tags.map((tag) => tag === tags[0]),
      [true, true, true, true, false],
    );
  });

  test("erasing a subject closes and forgets each of its sessions, at every gate", async (t) => {
    const one = await office(t);
    const two = await one.another();
    const ids = [];
    for (const subject of ["Zelda", "Yves", "Zelda"]) {
      const id = await open(one, subject);
      ids.push(id);
      const check = (_, n) =>
        two.runner.proxy.check(id, {
          agentName: "bot",
          skillRef: n === 0 ? "pay@1" : "read@1",
          input: { amount: 1, to: subject },
        });
      await Promise.all(Array.from({ length: 40 }, check));
    }
    await one.runner.proxy.closeSession(ids[0]);
    const everything = async () =>
      JSON.stringify([
        await Promise.all(ids.map((id) => two.admin.proxy.getSession(id))),
        await two.admin.gate.calls({ limit: 200 }),
        await two.admin.gate.approvals(),
        await two.admin.gate.sessions(),
      ]);
    assert.match(await everything(), /Zelda/);

    const erase = () => one.admin.gate.erase({ subject: "Zelda" }, "asked");
    assert.deepEqual(await erase(), { ok: true, sessions: 2 });
    assert.doesNotMatch(await everything(), /Zelda/);
    assert.match(await everything(), /Yves/);
    const { session } = await two.admin.proxy.getSession(ids[2]);
    assert.deepEqual(
      [session.status, session.label, session.subject],
      ["closed", "erased", "erased"],
    );
    assert.deepEqual(await erase(), { ok: true, sessions: 0 });

    await open(two, "Zelda");
    const tags = tagsIn(await one.events());
    assert.equal(tags[0], tags[2]);
    assert.notEqual(tags[3], tags[0]);
    assert.equal((await two.admin.audit.verify()).ok, true);
  });
}
