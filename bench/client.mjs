// A governed call over loopback, beside the plain check, run and record of the official SDK.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { createClient, governedTool } from "governed-tools";
import { interleave, timeCalls, timesAsLong } from "./measure.mjs";
import { inputOf } from "./workload.mjs";

const SESSION = "00000000-0000-4000-8000-000000000002";
const echo = (input) => input;

function plainFetch(baseUrl) {
  async function post(action, body) {
    const headers = {
      authorization: "Bearer key",
      "content-type": "application/json",
    };
    const init = { method: "POST", headers, body: JSON.stringify(body) };
    return (
      await fetch(`${baseUrl}/api/proxy/sessions/${SESSION}/${action}`, init)
    ).json();
  }
  return async (input) => {
    const { allowed, checkId } = await post("check", {
      agentName: "bot",
      skillRef: "echo@1",
      input,
    });
    assert.ok(allowed);
    const output = await echo(input);
    await post("record", { checkId, output });
    return output;
  };
}

async function compare(work, { bytes, calls, delayMs = 0, record }, atMost) {
  const server = fork(
    new URL("stub-server.mjs", import.meta.url),
    [String(delayMs)],
    { execArgv: [] },
  );
  try {
    const [baseUrl] = await once(server, "message");
    const [client, input] = [
      createClient({ baseUrl, apiKey: "key", record }),
      inputOf(bytes),
    ];
    const [ours, theirs] = [
      governedTool(client, SESSION, "bot", "echo@1", echo),
      plainFetch(baseUrl),
    ];
    for (const call of [ours, theirs])
      assert.deepEqual(await call(input), input);
    const rounds = await interleave(
      {
        ours: () =>
          timeCalls(calls, () => ours(input)).finally(() => client.flush()),
        theirs: () => timeCalls(calls, () => theirs(input)),
      },
      15,
    );
    return timesAsLong(rounds, { work, beside: "plain fetch" }, atMost);
  } finally {
    server.disconnect();
  }
}

export async function run() {
  return [
    await compare(
      "A call over loopback, 200 B",
      { bytes: 200, calls: 300 },
      1.2,
    ),
    await compare(
      "A call over loopback, 100 KB",
      { bytes: 100_000, calls: 100 },
      1.5,
    ),
    await compare(
      "The caller's wait: background record, 5 ms server",
      { bytes: 200, calls: 30, delayMs: 5, record: "background" },
      0.6,
    ),
  ];
}
