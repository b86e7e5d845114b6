// What the core decides for the hook and the MCP gateway. src/js/hosts.rs is the other side.
import type { Client } from "./client-types.js";
import { messageOf } from "./errors.js";
import { escapeLoneSurrogates } from "./json-text.js";
import { type Owner, ownerOf } from "./owners.js";
import { core } from "./wasm.js";

export const pinnedKeys = (): string[] => core().pinnedKeys();

/** Returns what the lock file holds of a tool, given its JSON text. */
export const pinOf = (tool: string): Record<string, unknown> =>
  JSON.parse(core().pinOf(JSON.stringify(JSON.parse(tool))));

export const isAsPinned = (pin: unknown, tool: unknown): boolean =>
  core().isAsPinned(JSON.stringify(pin ?? null), JSON.stringify(tool ?? null));

/** How a call of the host's ended. `output` is JSON text. */
export interface Ending {
  output: string | undefined;
  failure: string | undefined;
}

export const forCore = ({ output, failure }: Ending) =>
  [
    output && escapeLoneSurrogates(output),
    failure && messageOf(failure),
  ] as const;

/**
 * Returns whether a call ran with another `input` than was `checked`. Both are
 * JSON text.
 */
export const inputDiffers = (checked: string, input: string): boolean =>
  core().inputDiffers(checked, escapeLoneSurrogates(input));

/** Returns the name of the folder for one gate's and one agent's records. */
export const keptFolderName = (gate: string, agent: string): string =>
  core().keptFolderName(gate, agent);

/** This mirrors `Folder` in src/hosts/kept/folder.rs. */
export interface Folder {
  names(): string[];
  size(name: string): number;
  read(name: string): string;
  write(name: string, text: string): void;
  rename(from: string, to: string): void;
  remove(name: string): void;
}

/** A record that this process is to send. */
export interface HeldRecord {
  /** Whether a file has it, from which a later process can deliver it. */
  isKept: boolean;
  /** Resolves to the gate's refusal, if it has made one, and rejects if it may take the record later. */
  send(client: Client): Promise<Error | undefined>;
  leave(): void;
}

export interface OutboxMirror {
  follow(): void;
  /**
   * Returns how many files are left. It throws if anything that the gate is
   * owed could not be kept.
   */
  leave(unclosedSession: string | undefined): number;
}

const handleOf = (client: Client) => (ownerOf(client.proxy) as Owner).handle;

/** The records that wait in a folder. */
export interface KeptRecords {
  noteAllowed(
    client: Client,
    secret: string,
    callRef: string,
    check: { sessionId: string; id: string },
    input: string,
  ): void;
  /** Returns `undefined` if the call has no note. */
  keepOutcome(
    secret: string,
    callRef: string,
    input: string,
    ending: Ending,
  ): HeldRecord | undefined;
  mirror(client: Client): OutboxMirror;
  /** Delivers what other processes have left, and resolves to sentences about what was refused or dropped. It never rejects. */
  deliver(client: Client, withinMs: number): Promise<string[]>;
}

export function keptRecords(folder: Folder): KeptRecords {
  const shelf = new (core().ShelfHandle)(folder);
  return {
    noteAllowed: (client, secret, callRef, { sessionId, id }, input) =>
      shelf.noteAllowed(
        handleOf(client),
        secret,
        callRef,
        sessionId,
        id,
        input,
      ),
    keepOutcome(secret, callRef, input, ending) {
      const held = shelf.keepOutcome(
        secret,
        callRef,
        escapeLoneSurrogates(input),
        ...forCore(ending),
      );
      return (
        held && {
          isKept: held.isKept,
          send: (client) => held.send(handleOf(client)),
          leave: () => held.leave(),
        }
      );
    },
    mirror(client) {
      const mirror = shelf.mirror();
      return {
        follow: () => mirror.follow(handleOf(client)),
        leave: (unclosedSession) =>
          mirror.leave(handleOf(client), unclosedSession),
      };
    },
    deliver: (client, withinMs) => shelf.deliver(handleOf(client), withinMs),
  };
}
