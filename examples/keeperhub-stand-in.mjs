// A stand-in for KeeperHub on loopback, written from its documentation. It moves no money.

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";

const WEBHOOK_PATH = /^\/api\/workflows\/([^/]+)\/webhook$/;
const EXECUTION_PATH = /^\/api\/workflows\/executions\/([^/]+)\/(status|logs)$/;
/** How long an idempotency key is kept: with its answer, and when its request died before one was stored. */
const ANSWERED_KEY_MS = 24 * 3_600_000;
const UNFINISHED_KEY_MS = 10 * 60_000;

const randomHex = (bytes) => randomBytes(bytes).toString("hex");
const refusal = (status, error, more) => ({ status, body: { error, ...more } });

function objectIn(body) {
  try {
    const value = JSON.parse(body);
    return typeof value === "object" && !Array.isArray(value) ? value : null;
  } catch {
    return null;
  }
}

/**
 * `executions` lists the workflow runs that were started, and `requests` every request that arrived.
 *
 * `failNext(...faults)` spoils that many requests, in order. A fault is `{ status, body?, headers? }`
 * to answer so, `{ drop: true }` to cut the connection, or `{ hang: true }` to stay silent. With
 * `after: true` the request takes effect first, as when only the answer is lost. With `dies: true` the
 * workflow starts but no answer is stored, so its key is in progress for 10 minutes and then free.
 *
 * `webhookUrlOf(id)` leads to another workflow, which has idempotency keys of its own.
 *
 * An execution reads as running for `runningPolls` status requests, and then as a success.
 */
export async function startKeeperHubStandIn({
  now = Date.now,
  runningPolls = 0,
  pollHintSeconds = 1,
} = {}) {
  const token = `wfb_${randomHex(16)}`;
  const apiKey = `kh_${randomHex(16)}`;
  const executions = [];
  const requests = [];
  const faults = [];
  const byIdempotencyKey = new Map();

  function trigger({ headers, body }, workflowId, dies) {
    if (headers.authorization?.startsWith("Bearer kh_")) {
      return refusal(401, "A webhook needs a wfb_ key", {
        code: "wrong_key_type",
      });
    }
    if (headers.authorization !== `Bearer ${token}`)
      return refusal(401, "Unknown key");
    const input = objectIn(body);
    if (!input) return refusal(400, "The body must be a JSON object");

    const idempotencyKey = headers["idempotency-key"];
    const scopedKey = `${workflowId} ${idempotencyKey}`;
    const earlier = byIdempotencyKey.get(scopedKey);
    if (
      earlier &&
      now() - earlier.startedAt <
        (earlier.died ? UNFINISHED_KEY_MS : ANSWERED_KEY_MS)
    ) {
      if (!isDeepStrictEqual(earlier.input, input)) {
        const conflict = {
          code: "idempotency_conflict",
          retryable: false,
          originalExecutionId: earlier.id,
        };
        return refusal(409, "The key was used with another body", conflict);
      }
      if (earlier.died) {
        return refusal(409, "The key is in use", {
          code: "idempotency_in_progress",
          retryable: true,
        });
      }
      return {
        status: 200,
        body: {
          executionId: earlier.id,
          status: "running",
          idempotentReplay: true,
        },
      };
    }
    const execution = {
      id: randomHex(10),
      workflowId,
      input,
      idempotencyKey,
      startedAt: now(),
      died: dies,
      polls: 0,
    };
    executions.push(execution);
    if (idempotencyKey) byIdempotencyKey.set(scopedKey, execution);
    return {
      status: 200,
      body: { executionId: execution.id, status: "running" },
    };
  }

  function inspect({ headers }, id, view) {
    if (headers.authorization !== `Bearer ${apiKey}`)
      return refusal(401, "Unknown key");
    const execution = executions.find((candidate) => candidate.id === id);
    if (!execution) return refusal(404, "No such execution");
    if (view === "status") execution.polls += 1;
    const status = execution.polls > runningPolls ? "success" : "running";
    if (view === "logs") {
      return {
        status: 200,
        body: { execution: { id, status }, logs: [{ nodeId: "pay", status }] },
      };
    }
    const done = status === "success";
    const transaction = {
      hash: `0x${id.padStart(64, "0")}`,
      nodeId: "pay",
      nodeName: "Stand-in payment",
    };
    return {
      status: 200,
      headers: { "x-poll-interval-hint": String(done ? 0 : pollHintSeconds) },
      body: {
        status,
        nodeStatuses: [{ nodeId: "pay", status }],
        progress: { totalSteps: 1, completedSteps: done ? 1 : 0 },
        errorContext: null,
        transactionHashes: done ? [transaction] : [],
      },
    };
  }

  function route(request, dies = false) {
    const [, workflowId] = WEBHOOK_PATH.exec(request.path) ?? [];
    if (request.method === "POST" && workflowId)
      return trigger(request, workflowId, dies);
    const [, id, view] = EXECUTION_PATH.exec(request.path) ?? [];
    return request.method === "GET" && id
      ? inspect(request, id, view)
      : refusal(404, "No such route");
  }

  async function serve(incoming, outgoing) {
    const { method, url: path, headers } = incoming;
    const request = { method, path, headers, body: await text(incoming) };
    requests.push(request);
    const fault = faults.shift();
    if (fault?.after || fault?.dies) route(request, fault.dies);
    const answer = fault ?? route(request);
    if (answer.drop) outgoing.destroy();
    if (answer.drop || answer.hang) return;
    outgoing.writeHead(answer.status, {
      "content-type": "application/json",
      ...answer.headers,
    });
    outgoing.end(JSON.stringify(answer.body ?? { error: "Injected failure" }));
  }

  const server = createServer((incoming, outgoing) =>
    serve(incoming, outgoing).catch(() => outgoing.destroy()),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const baseUrl = `http://127.0.0.1:${server.address().port}`;
  const webhookUrlOf = (workflowId) =>
    `${baseUrl}/api/workflows/${workflowId}/webhook`;
  return {
    baseUrl,
    webhookUrl: webhookUrlOf("stand-in"),
    webhookUrlOf,
    token,
    apiKey,
    executions,
    requests,
    failNext: (...next) => void faults.push(...next),
    async close() {
      server.close();
      server.closeAllConnections();
      await once(server, "close");
    },
  };
}
