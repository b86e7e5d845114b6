/** A server that runs as a child process, with everything that it starts in turn. */

import { type ChildProcessByStdio, spawnSync } from "node:child_process";
import { once } from "node:events";
import type { Readable, Writable } from "node:stream";
import spawn from "cross-spawn";
import { codeOf, describe } from "../failure.js";
import { readLines, readMessages } from "./framing.js";
import { environmentOf, type Inheritance } from "./inherited.js";
import type { Link, LinkListener, Outgoing } from "./link.js";
import { MAX_MESSAGE_BYTES, TOO_LARGE } from "./wire.js";
import { within } from "./within.js";

const IS_WINDOWS = process.platform === "win32";
/** How long a server has to end once its input has ended. */
const INPUT_GRACE_MS = 2_000;
/**
 * The time from SIGTERM to SIGKILL. The official clients allow this process two
 * seconds for the same step.
 */
const SIGNAL_GRACE_MS = 1_000;
/**
 * Node counts a batch of writes as unread until the last of them has been read. So this holds a user's share of bodies
 * at /mcp twice over.
 */
const MAX_UNREAD_BYTES = 8 * MAX_MESSAGE_BYTES;

export interface Program {
  command: string[];
  environment: Inheritance;
  cwd?: string;
}

/** The children whose trees may still run. Each leads a process group. */
const leaders = new Set<number>();

function signalTree(pid: number, signal: NodeJS.Signals): void {
  if (!leaders.has(pid)) return;
  // Afterwards the number may be given to another process.
  if (signal === "SIGKILL") leaders.delete(pid);
  try {
    if (IS_WINDOWS)
      spawnSync("taskkill", ["/pid", String(pid), "/t", "/f"], {
        windowsHide: true,
      });
    else process.kill(-pid, signal);
  } catch (error) {
    // macOS answers EPERM for a group that has only zombies left.
    if (codeOf(error) !== "ESRCH" && codeOf(error) !== "EPERM") throw error;
  }
}

process.on("exit", () => {
  for (const pid of leaders) signalTree(pid, "SIGKILL");
});

type Child = ChildProcessByStdio<Writable, Readable, Readable | null>;

export class ChildLink implements Link {
  readonly isHttp = false;
  readonly #program: Program;
  readonly #log: ((line: string) => void) | undefined;
  #running?: { child: Child; pid: number; closed: Promise<unknown> };

  /** Without a `log`, the program's standard error is this process's own. */
  constructor(program: Program, log?: (line: string) => void) {
    this.#program = program;
    this.#log = log;
  }

  async open(listener: LinkListener): Promise<void> {
    const [command = "", ...args] = this.#program.command;
    const child = spawn(command, args, {
      cwd: this.#program.cwd,
      env: environmentOf(this.#program.environment),
      stdio: ["pipe", "pipe", this.#log ? "pipe" : "inherit"],
      detached: !IS_WINDOWS,
      windowsHide: true,
    }) as Child;
    const { pid } = child;
    if (pid === undefined) {
      const [error] = await once(child, "error");
      throw new Error(
        codeOf(error) === "ENOENT"
          ? "there is no such program"
          : describe(error),
      );
    }
    leaders.add(pid);
    const closed = new Promise((resolve) =>
      child.once("close", resolve).on("error", resolve),
    );
    this.#running = { child, pid, closed };
    // A write that fails is reported to its sender.
    child.stdin.on("error", () => {});
    readLines(child.stdout, (line) => {
      if (line !== "")
        for (const message of [readMessages(line)].flat())
          listener.receive(message);
    });
    if (child.stderr)
      readLines(child.stderr, (line) =>
        this.#log?.(typeof line === "string" ? line : `a line ${TOO_LARGE}`),
      );
    const exited = new Promise((resolve) =>
      child.once("exit", resolve).on("error", resolve),
    );
    void exited.then(async () => {
      if (IS_WINDOWS) leaders.delete(pid);
      await this.#endTree();
      listener.lost("the MCP server exited", true);
    });
  }

  send({ text }: Outgoing): Promise<void> {
    return new Promise((resolve, reject) => {
      const input = this.#running?.child.stdin;
      if (!input || input.writableLength > MAX_UNREAD_BYTES)
        reject(new Error("the MCP server is not reading its input"));
      else
        input.write(`${text}\n`, (error) =>
          error ? reject(new Error("the MCP server exited")) : resolve(),
        );
    });
  }

  async close(hurry?: Promise<unknown>): Promise<void> {
    if (!this.#running) return;
    const { child, closed } = this.#running;
    child.stdin.end();
    await within(
      INPUT_GRACE_MS,
      Promise.race(hurry ? [closed, hurry] : [closed]),
    );
    await this.#endTree();
  }

  /** A wrapper such as `npx` or `sh` may end, and leave the server running. */
  async #endTree(): Promise<void> {
    if (!this.#running) return;
    const { child, pid, closed } = this.#running;
    signalTree(pid, "SIGTERM");
    await within(SIGNAL_GRACE_MS, closed);
    signalTree(pid, "SIGKILL");
    await within(SIGNAL_GRACE_MS, closed);
    child.stdout.destroy();
    child.stderr?.destroy();
  }
}
