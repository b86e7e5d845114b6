// Follows docs/tutorial.md block by block, in an empty folder outside the checkout.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fencedBlocks } from "../../support/doc-blocks.mjs";
import { outputOf, scratchFolder } from "../../support/programs.mjs";

const SERVE = "npx governed-tools serve\n";
const TARBALL = /\/path\/to\/\S+\.tgz/;
const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/;
const FILE_HEADING = /^(?:#|\/\/) (In |At the end of )?(\S+)\n/;

/** A reader with two terminals: one for commands, and one for the gate. */
class Reader {
  env = {
    ...process.env,
    npm_config_offline: "true",
    npm_config_audit: "false",
  };
  output = "";
  /** The first id that `approvals list` has shown. */
  approvalId;
  stopGate = async () => {};

  constructor(cwd) {
    this.cwd = cwd;
  }

  /** Stops the gate as Ctrl-C does, and starts it on a free port in place of 8740. */
  async restartGate() {
    await this.stopGate();
    const { cwd, env } = this;
    const command = `exec ${SERVE.trim()} --port 0`;
    const gate = spawn("sh", ["-c", command], {
      cwd,
      env,
      detached: true,
      stdio: ["ignore", "pipe", "inherit"],
    });
    const closed = once(gate, "close");
    const [firstLine] = await Promise.race([once(gate.stdout, "data"), closed]);
    assert.match(String(firstLine), /^Listening on http/);
    env.GOVERNED_TOOLS_URL = /http:\S+/.exec(firstLine)[0];
    gate.stdout.resume();
    this.stopGate = async () => {
      this.stopGate = async () => {};
      process.kill(-gate.pid, "SIGINT");
      await closed;
    };
  }

  /** Copies each user's key from what `init` has just printed. */
  exportKeys(code) {
    for (const [, name, user] of code.matchAll(
      /^export ((\w+)_KEY)=mk_\.\.\.$/gm,
    )) {
      this.env[name] = new RegExp(
        `${user.toLowerCase()}@example\\.com +(mk_\\w+)`,
      ).exec(this.output)[1];
    }
  }

  async run(code) {
    const script = code
      .replace(TARBALL, '"$GOVERNED_TOOLS_TARBALL"')
      .replaceAll("APPROVAL_ID", this.approvalId);
    this.output = await outputOf("sh", ["-ec", script], {
      cwd: this.cwd,
      env: this.env,
    });
    if (code.includes("approvals list"))
      [this.approvalId] = UUID.exec(this.output);
  }

  /** The shown lines are in the last output, one after the other. `...` stands for any text in a line. */
  expect(shown) {
    const pattern = shown
      .replaceAll("APPROVAL_ID", this.approvalId)
      .split("...")
      .map(RegExp.escape)
      .join(".*");
    assert.match(this.output, new RegExp(`^${pattern}`, "m"));
  }

  /** A block's first line names its file, and says whether the block is all of it. */
  edit(code) {
    const [heading, place, name] = FILE_HEADING.exec(code);
    const path = join(this.cwd, name);
    const text = code.slice(heading.length);
    if (place === undefined) return writeFileSync(path, code);
    if (place === "At the end of ") return appendFileSync(path, text);
    const [key] = text.split(":");
    writeFileSync(
      path,
      readFileSync(path, "utf8").replace(
        new RegExp(`^${key}:\n( .*\n)+`, "m"),
        text,
      ),
    );
  }

  follow({ language, code }) {
    if (language === "text") return this.expect(code);
    if (language !== "sh") return this.edit(code);
    if (code === SERVE) return this.restartGate();
    return code.startsWith("export ") ? this.exportKeys(code) : this.run(code);
  }
}

test("the tutorial's commands and code give the output that it shows", async (t) => {
  const reader = new Reader(scratchFolder(t, tmpdir()));
  try {
    for (const block of fencedBlocks("docs/tutorial.md")) {
      await assert.doesNotReject(async () => reader.follow(block), block.place);
    }
    assert.match(reader.output, /exit code 1/, "the last step was reached");
  } finally {
    await reader.stopGate();
  }
});
