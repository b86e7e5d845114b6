// An approval is for one request, which the approver sees and the chain does not.
import assert from "node:assert/strict";
import { createHash, generateKeyPairSync } from "node:crypto";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import { rollOverAndPrune } from "../../support/rollover.mjs";
import { serveFetch } from "../../support/serve-fetch.mjs";
import { demand, requirement, startDemanding } from "./market.mjs";
import { overHttp, refusalOf, shop } from "./shop.mjs";

const sha256 = (text) => createHash("sha256").update(text).digest("hex");
const post = (body, headers) => ({ method: "POST", body, headers });
const costly = (t) =>
  startDemanding(t, () => demand([requirement({ amount: "2000000" })]));
const inputOf = async (gate, id) =>
  (await gate.client({ as: "lead@example.com" }).approvals.get(id)).approval
    .input;

test("an approval pays for no other method, URL or body", async (t) => {
  const url = `${await costly(t)}/ship?speed=slow&key=1`;
  const { paidFetch, signed, vote } = shop(new URL(url).origin);
  const { approvalId } = await refusalOf(paidFetch(url, post("our office")));
  await vote(approvalId, "approved");
  for (const other of [
    [url, post("a stranger")],
    [url, post("our office", { "content-type": "text/csv" })],
    [url, { method: "PUT", body: "our office" }],
    [url.replace("slow", "fast"), post("our office")],
    [url.replace("key=1", "key=2"), post("our office")],
  ]) {
    const refusal = await refusalOf(paidFetch(...other));
    assert.deepEqual(
      [refusal.code, refusal.approvalId === approvalId],
      ["approval_required", false],
    );
  }
  assert.deepEqual(signed, []);
  const stream = new Blob(["our ", "office"]).stream();
  await paidFetch(
    new Request(url, {
      ...post(stream, { "content-type": "text/plain;charset=UTF-8" }),
      duplex: "half",
    }),
  );
  assert.equal(signed.length, 1);
});

test("an equal form finds its approval, although its boundary is new", async (t) => {
  const url = await costly(t);
  const { gate, paidFetch, signed, vote } = shop(url);
  function send(to) {
    const form = new FormData();
    form.set("to", to);
    form.set("file", new Blob([new Uint8Array(200_000).fill(255)]), "scan.bin");
    return paidFetch(url, post(form));
  }
  const { approvalId } = await refusalOf(send("our office"));
  assert.match((await inputOf(gate, approvalId)).purchase.body, /our office/);
  await vote(approvalId, "approved");
  await assert.rejects(send("a stranger"), { code: "approval_required" });
  await send("our office");
  assert.equal(signed.length, 1);
});

test("a boundary that the caller chooses hides no field, and picks no other", async (t) => {
  const url = await costly(t);
  const { gate, paidFetch, signed, vote } = shop(url);
  const form = (boundary, to) =>
    `--${boundary}\r\nContent-Disposition: form-data; name="to"\r\n\r\n${to}\r\n--${boundary}--\r\n`;
  const send = (boundary, body) =>
    paidFetch(
      url,
      post(body, {
        "content-type": `multipart/form-data; boundary=${boundary}`,
      }),
    );
  const both = form("a", "our office") + form("b", "a stranger");
  for (const [approved, other] of [
    [
      ["office", form("office", "our office")],
      ["rival", form("rival", "our rival")],
    ],
    [
      ["office", form("office", "our office--office")],
      ["rival", form("rival", "our office--rival")],
    ],
    [
      ['"a"', both],
      ['"b"', both],
    ],
  ]) {
    const { approvalId } = await refusalOf(send(...approved));
    assert.match((await inputOf(gate, approvalId)).purchase.body, /our office/);
    await vote(approvalId, "approved");
    await assert.rejects(send(...other), { code: "approval_required" });
  }
  assert.deepEqual(signed, []);
});

test("a long body is cut for the approver, and covered to its end", async (t) => {
  const url = await costly(t);
  const { gate, paidFetch, vote } = shop(url);
  const body = '"é'.repeat(500_000);
  const { approvalId } = await refusalOf(paidFetch(url, post(body)));
  const { purchase } = await inputOf(gate, approvalId);
  assert.deepEqual(
    [purchase.bodyIsCut, purchase.bodyBytes, purchase.bodySha256],
    [true, 1_500_000, sha256(body)],
  );
  await vote(approvalId, "approved");
  await assert.rejects(paidFetch(url, post(`${body.slice(0, -1)}è`)), {
    code: "approval_required",
  });
});

for (const [way, clientOf, redact] of [
  ["in process"],
  ["over HTTP", overHttp()],
  ["under redact", undefined, (payload) => payload],
]) {
  test(`the approver sees the query and the body, and the chain only their hash, ${way}`, async (t) => {
    const url = await costly(t);
    const signingKey = generateKeyPairSync("ed25519").privateKey.export({
      type: "pkcs8",
      format: "pem",
    });
    const stored = {
      store: sqliteStore(new DatabaseSync(":memory:")),
      signingKey,
      redact,
    };
    const told = [];
    const approval = { onRequest: ({ input }) => told.push(input) };
    const { gate, paidFetch, vote } = shop(url, {
      gateOptions: stored,
      approval,
      clientOf,
    });
    const buy = () =>
      paidFetch(
        `${url}/ship?city=Zürich&api_key=hunter2#top`,
        post("our office"),
      );
    const { approvalId } = await refusalOf(buy());

    const input = await inputOf(gate, approvalId);
    const { salt, ...purchase } = input.purchase;
    assert.deepEqual(purchase, {
      method: "POST",
      url: `${url}/ship?city=Z%C3%BCrich&api_key=(hidden)`,
      body: "our office",
      bodyBytes: 10,
      bodyIsCut: false,
      bodySha256: sha256("our office"),
      contentType: "text/plain;charset=UTF-8",
    });
    assert.deepEqual(told, [input]);
    const hash = sha256(
      JSON.stringify(input.purchase, Object.keys(input.purchase).sort()),
    );
    assert.ok(gate.exportBundle().includes(hash));
    const secrets = new RegExp(
      `hunter2|city=|our office|${salt}|${purchase.bodySha256}`,
    );
    assert.doesNotMatch(gate.exportBundle(), secrets);

    await rollOverAndPrune(gate);
    const restarted = createGate({ ...stored, users: undefined });
    assert.deepEqual(
      (await restarted.client().approvals.get(approvalId)).approval.input,
      input,
    );
    await vote(approvalId, "approved");
    await buy();
    assert.doesNotMatch(gate.exportBundle(), secrets);
  });
}

test("a key in the query of an allowed payment, or of a redirect, is in no event and no error", async (t) => {
  const url = await startDemanding(t, () => demand([requirement()]));
  const { gate, paidFetch } = shop(url);
  await paidFetch(`${url}/search?api_key=hunter2&k=hunter2&hunter2`);
  assert.doesNotMatch(gate.exportBundle(), /hunter2/);
  const redirecting = await serveFetch(t, () =>
    Response.redirect(`${url}/?api_key=hunter2`, 307),
  );
  assert.doesNotMatch(
    (await refusalOf(paidFetch(redirecting))).message,
    /hunter2/,
  );
});

test("the gate refuses a purchase that is not the one whose hash it would record", async (t) => {
  const url = await costly(t);
  for (const header of [
    Buffer.from('{"body":"our office"}').toString("base64url"),
    "%",
    "W10",
  ]) {
    const changing = (gate) => (to, init) =>
      gate.fetch(to, {
        ...init,
        headers: { ...init.headers, "x-purchase": header },
      });
    const { paidFetch, decisions } = shop(url, {
      clientOf: overHttp(changing),
    });
    await assert.rejects(paidFetch(url, post("a stranger")), {
      code: "protocol.purchase_invalid",
    });
    assert.deepEqual(decisions(), []);
  }
});
