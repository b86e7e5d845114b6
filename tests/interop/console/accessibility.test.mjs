// Every page, in light and dark, on a desktop and a phone. With SCREENSHOTS=FOLDER it saves a picture of each.

import { after, test } from "node:test";
import { SBO3LClient } from "governed-tools/sbo3l";
import { ADMIN, AGENTS, APPROVER, dataPurchase, dayOfWork } from "../../../examples/console-demo/office.mjs";
import {
  exportedBundle,
  INVOICE,
  inspect,
  openConsole,
  shows,
  signIn,
  startGate,
  upload,
  waitingCall,
} from "./harness.mjs";

const gate = await startGate({ after }, { history: dayOfWork });
await waitingCall({ after }, gate, { input: { ...INVOICE, note: "See the attachment. ".repeat(90) } });
const refund = {
  agent: "support-bot",
  skill: "refund@1",
  input: { amount: 180, to: "billing@exam\u200bple.com" },
};
const { sessionId } = await waitingCall({ after }, gate, { ...refund, label: "Support ticket 4124" });
const agents = gate.clientOf(AGENTS);
await agents.proxy.check(sessionId, { agentName: "support-bot", skillRef: "pay-invoice@1" });
await gate
  .clientOf(APPROVER)
  .approvals.decide((await agents.approvals.list()).approvals[1].id, "approved", "Agreed");
const payer = new SBO3LClient({ endpoint: gate.url, auth: { kind: "bearer", token: gate.keys[AGENTS] } });
await payer.submit(dataPurchase("45.00"));
const bundle = await exportedBundle(gate, ADMIN);

/** In order: how to reach each view from the one before, and the text that shows it is ready. */
function views(page) {
  const go = (route) => () => page.goto(`${gate.url}/#/${route}`);
  const openPayment = async () => {
    await go("payments")();
    await page.locator("summary").first().click();
  };
  return [
    ["approvals", () => signIn(page, gate.keys[ADMIN]), "3 requests waiting"],
    ["activity", go("activity"), "Support ticket 4124"],
    ["payments", openPayment, "Request hash"],
    ["session", go(`session?id=${sessionId}`), "Agreed"],
    ["policy", go("policy"), "Conflicts"],
    ["verify", go("verify"), "Drop a file here"],
    ["verify-intact", () => upload(page, bundle), "signer not confirmed"],
    [
      "verify-verified",
      () => page.getByLabel("Signer’s public key").fill(gate.publicKeyPem),
      "Bundle verified",
    ],
    ["verify-failed", () => upload(page, bundle.replace("ORD-7305", "ORD-9999")), "Verification failed"],
  ];
}

test("axe finds no problem, and nothing overflows", async (t) => {
  const page = await openConsole(t, gate);
  for (const [name, reach, text] of views(page)) {
    await reach();
    await shows(page, text);
    await inspect(page, name);
  }
});
