// What an approver sees of requests from before a rollover.

import { text } from "node:stream/consumers";
import { test } from "node:test";
import { AGENTS, APPROVER } from "../../../examples/console-demo/office.mjs";
import {
  ask,
  openConsole,
  openRequest,
  press,
  shows,
  startGate,
} from "./harness.mjs";

test("a request that waits can still be approved, and one that has ended can still be read", async (t) => {
  let waiting;
  let ended;
  async function history(gate, clock) {
    clock.now = Date.now() - 2_000;
    const inProcess = { clientOf: (as) => gate.client({ as }) };
    [waiting, ended] = [await ask(inProcess), await ask(inProcess)];
    await gate.client({ as: AGENTS }).proxy.closeSession(ended.sessionId);
    clock.now += 1_000;
    await gate.rollover({ archive: text });
  }
  const gate = await startGate(t, { history });
  const page = await openConsole(t, gate, {
    as: APPROVER,
    at: `#/approvals/${ended.approvalId}`,
  });
  await shows(page, "The agent’s session was closed");

  const card = await openRequest(page, waiting);
  await shows(card, "The gate holds no earlier call.");
  await press(card, "Approve");
  await shows(card, "Approved, not used yet");
});
