// The official conformance suite, against a server directly and then through /mcp.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { KEYS } from "../../support/command.mjs";
import { scratchFolder } from "../../support/programs.mjs";
import { mapped, serveGateway } from "./gateway-harness.mjs";
import { beside, listenOn } from "./harness.mjs";
import { serveReference, TOOLS } from "./reference.mjs";

/** Gives the scenarios that had no failure, and those that had. */
async function runSuite(t, url) {
  const suite = beside(
    "node_modules/@modelcontextprotocol/conformance/dist/index.js",
  );
  const options = {
    cwd: scratchFolder(t, tmpdir()),
    stdio: ["ignore", "pipe", "ignore"],
  };
  const child = spawn(
    process.execPath,
    [suite, "server", "--url", url, "--suite", "all"],
    options,
  );
  t.after(() => child.kill());
  const rows = [
    ...(await text(child.stdout)).matchAll(
      /^\S+ (\S+): \d+ passed, (\d+) failed$/gm,
    ),
  ];
  const named = (isWanted) =>
    rows
      .filter(([, , failed]) => isWanted(Number(failed)))
      .map(([, name]) => name);
  return {
    passed: named((failed) => failed === 0),
    failed: named((failed) => failed > 0),
  };
}

/** The suite cannot send a key, so this adds it. */
function withKey(t, gateUrl) {
  return listenOn(t, (incoming, response) => {
    const headers = {
      ...incoming.headers,
      authorization: `Bearer ${KEYS.agent}`,
    };
    const onward = request(
      `${gateUrl}/mcp`,
      { method: incoming.method, headers },
      (answer) => {
        if (response.destroyed) answer.destroy();
        else
          pipeline(
            answer,
            response.writeHead(answer.statusCode, answer.headers),
            () => {},
          );
      },
    );
    pipeline(
      incoming,
      onward.on("error", () => response.destroy()),
      () => {},
    );
  });
}

test("whatever passes directly passes through the gateway", {
  timeout: 300_000,
}, async (t) => {
  const { url } = await serveReference(t);
  const gateway = await serveGateway(t, {
    servers: { reference: { url, tools: mapped(Object.keys(TOOLS)) } },
  });
  const direct = await runSuite(t, url);
  const governed = await runSuite(t, await withKey(t, gateway.url));
  t.diagnostic(
    `${governed.passed.length} passed; not passed: ${governed.failed.join(", ")}`,
  );

  const isNotOffered = (name) => /^(resources|prompts|completion)-/.test(name);
  assert.equal(
    direct.passed.filter((name) => name.startsWith("tools-")).length,
    11,
  );
  assert.deepEqual(
    direct.passed.filter((name) => !governed.passed.includes(name)),
    [],
  );
  assert.deepEqual(
    governed.failed.filter((name) => !isNotOffered(name)),
    [],
  );
});
