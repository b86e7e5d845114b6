import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { createGate } from "governed-tools";
import { bundleOf, recordedBundle, signerPem } from "../support/bundles.mjs";
import { exits, workspace } from "../support/command.mjs";
import { DAEMON_KEY, recording } from "../support/payments.mjs";

const OFFICIAL = fileURLToPath(
  new URL("..", import.meta.resolve("@makerchecker/proof-verifier")),
);
const vector = (name) => join(OFFICIAL, "vectors", name);

test("exit codes and JSON verdicts are those of agent-proof", async (t) => {
  const { run, path } = workspace(t, {
    "broken.json": '{"manifest": {',
    "other.json": "{}",
  });
  const { cases } = JSON.parse(readFileSync(vector("index.json"), "utf8"));
  const files = [...new Set(cases.map(({ file }) => vector(file)))];
  assert.ok(files.length >= 9);
  const invocations = [
    ...files.flatMap((file) => [
      [file],
      [file, "--key", vector("instance-pubkey.pem")],
    ]),
    ...["broken.json", "other.json", "gone.json", "."].map((name) => [
      path(name),
    ]),
    [files[0], "--key", path("gone.pem")],
  ];
  for (const args of invocations) {
    const official = spawnSync(process.execPath, [
      join(OFFICIAL, "src/cli.js"),
      "verify",
      ...args,
      "--json",
    ]);
    const unpinned = args.includes("--key") ? [] : ["--unpinned"];
    const { stdout } = exits(
      official.status,
      await run(["verify", ...args, ...unpinned, "--json"]),
    );
    if (official.status === 2) assert.equal(stdout, "");
    else
      assert.partialDeepStrictEqual(
        JSON.parse(stdout),
        JSON.parse(official.stdout),
      );
  }
});

test("a stranger's bundle passes only with --unpinned", async (t) => {
  const { run } = workspace(t, {
    "b.json": createGate().exportBundle(),
    "ours.pem": signerPem,
  });
  for (const args of [
    ["b.json"],
    ["b.json", "--quiet"],
    ["b.json", "--json"],
    ["b.json", "b.json"],
  ]) {
    const { stdout, stderr } = exits(2, await run(["verify", ...args]));
    assert.equal(stdout, "");
    assert.match(stderr, /--key FILE, or --unpinned/);
  }
  exits(1, await run(["verify", "b.json", "--key", "ours.pem", "--unpinned"]));
  const verdict = JSON.parse(
    exits(0, await run(["verify", "b.json", "--unpinned", "--json"])).stdout,
  );
  assert.deepEqual([verdict.ok, verdict.pinned], [true, false]);
});

test("a pass shows the signer's fingerprint, and warns unless the key is pinned", async (t) => {
  const bundle = recordedBundle("full.json");
  const key = `\ufeff${recordedBundle("public-key.pem").replaceAll("\n", "\r\n")}`;
  const { run } = workspace(t, { "full.json": bundle, "key.pem": key });
  const unpinned = exits(
    0,
    await run(["verify", "full.json", "--unpinned"]),
  ).stdout;
  assert.match(
    unpinned,
    new RegExp(
      `^PASS  audit bundle: ${JSON.parse(bundle).events.length} events`,
    ),
  );
  assert.match(
    unpinned,
    /sha256:[0-9a-f]{64}\n +WARNING: the key is not pinned/,
  );
  const pinned = exits(
    0,
    await run(["verify", "-", "--key", "key.pem"], { input: bundle }),
  ).stdout;
  assert.match(pinned, /key pinned and matched/);
  assert.doesNotMatch(pinned, /WARNING/);
});

test("a failure names the first bad event, and --quiet prints nothing", async (t) => {
  const bundle = bundleOf([{ n: 1 }, { n: 2 }, { n: 3 }]);
  for (const event of bundle.events.slice(1)) event.payload.n = 0;
  const { run } = workspace(t, { "bad.json": bundle });
  assert.match(
    exits(1, await run(["verify", "bad.json", "--unpinned"])).stdout,
    /^FAIL .*\n +first bad event: seq 2\n$/,
  );
  assert.deepEqual(
    await run(["verify", "bad.json", "--unpinned", "--quiet", "--json"]),
    {
      code: 1,
      stdout: "",
      stderr: "",
    },
  );
});

test("a key that is missing, empty or no key never passes as unpinned", async (t) => {
  const { run } = workspace(t, {
    "b.json": bundleOf([{}]),
    "key.pem": signerPem,
    empty: "",
    junk: "hello",
  });
  exits(0, await run(["verify", "b.json", "--key", "key.pem"]));
  for (const flags of [
    ["--key"],
    ["--key", ""],
    ["--key="],
    ["--key", "--json"],
  ]) {
    assert.match(
      exits(2, await run(["verify", "b.json", ...flags])).stderr,
      /--key/,
    );
  }
  for (const file of ["empty", "junk", "b.json"]) {
    assert.match(
      exits(1, await run(["verify", "b.json", "--key", file])).stdout,
      /the pinned key is empty, or/,
    );
  }
});

test("a receipt, alone or in the daemon's answer, verifies only under its signer's key", async (t) => {
  const answer = recording("allow").steps[0].response;
  const { run } = workspace(t, {
    "answer.json": answer,
    "receipt.json": answer.receipt,
    "forged.json": { ...answer.receipt, agent_id: "another-agent" },
    "key.hex": `${DAEMON_KEY}\r\n`,
  });
  for (const file of ["answer.json", "receipt.json"]) {
    const { stdout } = exits(
      0,
      await run(["verify", file, "--key", "key.hex"]),
    );
    assert.match(stdout, /^PASS {2}receipt: allow for research-agent-01/);
  }
  assert.match(
    exits(1, await run(["verify", "receipt.json", "--unpinned"])).stdout,
    /public key must be given/,
  );
  const forged = JSON.parse(
    exits(1, await run(["verify", "forged.json", "--key", "key.hex", "--json"]))
      .stdout,
  );
  assert.deepEqual(
    [forged.kind, forged.code],
    ["receipt", "signature_invalid"],
  );
});

const CAPSULES = fileURLToPath(
  new URL(
    "../../../shared/vectors/sbo3l/test-corpus/passport",
    import.meta.url,
  ),
);
const skip =
  !existsSync(CAPSULES) && "upstream's capsules are not in ../shared/vectors";

test("a capsule shows each check, and is fully verified only under both keys", {
  skip,
}, async (t) => {
  const golden = join(CAPSULES, "v2_golden_001_minimal.json");
  const keys = JSON.parse(readFileSync(golden, "utf8")).audit.audit_segment
    .verification_keys;
  const { run } = workspace(t, {
    receipt: keys.receipt_signer_pubkey_hex,
    audit: keys.audit_signer_pubkey_hex,
  });
  const unpinned = exits(0, await run(["verify", golden, "--unpinned"])).stdout;
  assert.match(
    unpinned,
    /not fully verified[\s\S]*WARNING: the key is not pinned[\s\S]*no signature covers: \w/,
  );
  assert.match(
    exits(2, await run(["verify", golden, "--key", "receipt"])).stderr,
    /--audit-key FILE/,
  );
  exits(0, await run(["verify", golden, "--key", "receipt", "--unpinned"]));
  const pinned = exits(
    0,
    await run(["verify", golden, "--key", "receipt", "--audit-key", "audit"]),
  ).stdout;
  assert.match(pinned, /^PASS {2}capsule: fully verified\n( +passed .*\n){6}/);
  const broken = await run([
    "verify",
    join(CAPSULES, "v2_tampered_002_audit_segment_chain_break.json"),
    "--unpinned",
  ]);
  assert.match(exits(1, broken).stdout, /^FAIL[\s\S]*failed +audit_chain/);
});

test("a file's text cannot steer the terminal", async (t) => {
  const bundle = bundleOf([{}, {}, {}]);
  bundle.events[1] = {
    ...bundle.events[1],
    seq: "2\u001b[2J\nPASS\u202e",
    payload: { changed: true },
  };
  const { stdout } = exits(
    1,
    await workspace(t, { "b.json": bundle }).run([
      "verify",
      "b.json",
      "--unpinned",
    ]),
  );
  assert.ok(stdout.includes(String.raw`2\u001b[2J\u000aPASS\u202e`), stdout);
  assert.match(stdout, /^[ -~\n]*$/);
});

test("a private key given for a series is named, as a file that cannot be used", async (t) => {
  const { run, write } = workspace(t);
  write("b.json", createGate().exportBundle());
  write(
    "new.pem",
    generateKeyPairSync("ed25519").privateKey.export({
      type: "pkcs8",
      format: "pem",
    }),
  );
  const { stderr } = exits(
    2,
    await run(["verify", "b.json", "b.json", "--key", "new.pem"]),
  );
  assert.match(stderr, /new\.pem: must be an Ed25519 public key/);
});
