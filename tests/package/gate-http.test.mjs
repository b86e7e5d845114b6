// What HTTP's standards ask of the gate's routes, and what a request may cost before it is refused.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { office, officePayments, paymentOf } from "../support/gate.mjs";
import { post } from "../support/gate-requests.mjs";

const MIB = 2 ** 20;
const PAYMENTS = "/v1/payment-requests";

test("HEAD on a health route answers as GET does, without the body", async () => {
  const { gate } = await office();
  for (const path of ["/healthz", "/readyz", "/v1/health", "/v1/healthz"]) {
    const [head, whole] = [
      await gate.fetch(path, { method: "HEAD" }),
      await gate.fetch(path),
    ];
    assert.deepEqual(
      [path, head.status, head.headers.get("content-type"), await head.text()],
      [path, 200, whole.headers.get("content-type"), ""],
    );
  }
});

test("the word Bearer may be in any case, and the key may not", async () => {
  const { gate } = await office({ payments: officePayments() });
  for (const [authorization, status] of [
    ["bearer key-runner", 200],
    ["BEARER key-runner", 200],
    ["bEaReR  key-runner", 200],
    ["Bearer KEY-RUNNER", 401],
    ["Bearerkey-runner", 401],
    ["Basic key-runner", 401],
  ]) {
    assert.equal(
      (await gate.fetch("/api/gate/me", { headers: { authorization } })).status,
      status,
      authorization,
    );
    assert.equal(
      (await post(gate, "", PAYMENTS, paymentOf("1"), { authorization }))
        .status,
      status,
      authorization,
    );
  }
});

test("every 401 names the scheme in WWW-Authenticate", async () => {
  const { gate } = await office({ payments: officePayments() });
  const body = JSON.stringify(paymentOf("1"));
  for (const response of [
    await gate.fetch("/api/roles"),
    await gate.fetch("/api/gate/export"),
    await gate.fetch(PAYMENTS, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body,
    }),
    await post(gate, "nobody", "/api/proxy/sessions", { label: "x" }),
    await post(gate, "nobody", PAYMENTS, body),
    await post(
      gate,
      "runner",
      PAYMENTS,
      paymentOf("1", { agent_id: "another" }),
    ),
  ]) {
    assert.equal(response.status, 401);
    assert.match(response.headers.get("www-authenticate") ?? "", /^Bearer\b/);
  }
});

describe("a request's body", () => {
  /** Posts a body that gives `bytes` when it is first read, and then waits for `finish` or `fail`. */
  function slowPost(gate, path, headers, bytes) {
    const upload = { bytesRead: 0 };
    const source = {
      start(controller) {
        upload.finish = () => controller.close();
        upload.fail = () => controller.error(new Error("the caller hung up"));
      },
      pull(controller) {
        if (upload.bytesRead > 0) return;
        upload.bytesRead = bytes.length;
        controller.enqueue(bytes);
      },
    };
    const body = new ReadableStream(source, { highWaterMark: 0 });
    const init = {
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body,
      duplex: "half",
    };
    upload.response = gate.fetch(path, init).catch((error) => error);
    return upload;
  }

  test("is not read without a good key, or for a route that does not exist", async () => {
    const { gate } = await office();
    for (const [path, status] of [
      ["/api/proxy/sessions", 401],
      [PAYMENTS, 401],
      ["/nothing", 404],
      ["/v1/nothing", 404],
    ]) {
      for (const headers of [{}, { authorization: "Bearer wrong" }]) {
        const upload = slowPost(gate, path, headers, Buffer.from("{}"));
        await nextTurn();
        upload.finish();
        assert.deepEqual(
          [path, (await upload.response).status, upload.bytesRead],
          [path, status, 0],
        );
      }
    }
  });

  for (const [name, length] of Object.entries({
    declared: { "content-length": `${MIB}` },
    unknown: {},
  })) {
    test(`of ${name} length waits unread while 32 MiB of that user's are being read, and a small one does not`, async () => {
      const { gate } = await office();
      const [headers, bytes] = [
        { authorization: "Bearer key-runner", ...length },
        Buffer.from('{"label":"x"}'.padEnd(MIB)),
      ];
      for (const ending of ["fail", "finish"]) {
        const uploads = [];
        for (let count = 0; count < 70; count++) {
          uploads.push(slowPost(gate, "/api/proxy/sessions", headers, bytes));
          await nextTurn();
        }
        const read = uploads.filter((upload) => upload.bytesRead > 0);
        assert.ok(
          read.length >= 30 && read.length <= 32,
          `${read.length} bodies were read`,
        );
        const small = await post(gate, "runner", "/api/proxy/sessions", {
          label: "small",
        });
        assert.equal(small.status, 201);
        for (const upload of uploads) {
          while (upload.bytesRead === 0) await nextTurn();
          upload[ending]();
          assert.equal(
            (await upload.response).status === 201,
            ending === "finish",
          );
        }
      }
    });
  }
});
