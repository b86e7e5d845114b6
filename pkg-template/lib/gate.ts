// The embedded gate.
import type {
  ApprovalRule,
  DeniedInput,
  ExportHandle,
  GateHandle,
  GateUser,
  PaymentPolicy,
  Policy,
} from "../generated/core.js";
import { clientFrom } from "./client.js";
import type { Client, ClientOptions } from "./client-types.js";
import { GovernedToolsError } from "./errors.js";
import { registerGate, serve, streamOf } from "./gate-http.js";
import { courierFor, type NotifyOptions, withoutFetch } from "./notify.js";
import type { PostgresStore } from "./postgres.js";
import {
  paymentClientFrom,
  type SBO3LClient,
  type SBO3LClientOptions,
} from "./sbo3l/client.js";
import type { KeeperHubWebhook } from "./sbo3l/keeperhub.js";
import type { GateStore } from "./stores.js";
import { core } from "./wasm.js";

export interface GateOptions {
  /** Without one, every check is denied. With a store, only what changed since the last start is applied. */
  policy?: Policy;
  /** Without one, every payment is denied, unless the store already holds a payment policy. */
  payments?: PaymentPolicy;
  /** The workflow that an allowed payment triggers. It needs `store`. */
  keeperhub?: KeeperHubWebhook;
  /** Who decides a payment that `requires_human`. */
  paymentApproval?: Omit<ApprovalRule, "above">;
  /** With a store, they replace the listed users of every gate on it. Left out, those stay as they are. */
  users?: GateUser[];
  /** Ed25519, as PKCS#8 PEM. Required with a store; otherwise a fresh key is made. */
  signingKey?: string;
  /** Default: "memory", which starts every budget afresh in each run. A gate that pays must name it or a store. */
  store?: GateStore | "memory";
  /** Bytes of chain kept without a store. Default: 256 MiB. */
  memoryLimit?: number;
  /** Lets agents sign in to the payment route with EdDSA JWTs. SPKI PEM or 64 hex digits. */
  jwtPublicKey?: string;
  /** Changes each event's payload before it is hashed. If it throws, the call is refused. */
  redact?: (
    payload: Record<string, unknown>,
    eventType: string,
  ) => Record<string, unknown>;
  /** Where a denied call's arguments go. Default: "private", or "none" when `redact` is given. */
  deniedInput?: DeniedInput;
  /** Who is told of requests for approval, denials and the like. */
  notify?: NotifyOptions[];
  /** Where people reach the console, for the links in notifications. */
  publicUrl?: string;
  /** What each user may send to `fetch`. Default: no limit; with `{}`, 1,000 requests a second and 256 MiB a minute. */
  rateLimit?: { requestsPerSecond?: number; bytesPerMinute?: number };
  /** Milliseconds since the epoch. */
  now?: () => number;
  /** Told how many events have been read, and of how many, while a store is migrated or its state is rebuilt. */
  onProgress?: (done: number, total: number) => void;
}

export interface OpenGateOptions extends Omit<GateOptions, "store"> {
  /** Default: "memory", which starts every budget afresh in each run. A gate that pays must name it or a store. */
  store?: GateStore | PostgresStore | "memory";
  /** @internal A small store is then not verified whole as it opens. */
  shortLived?: boolean;
  /** @internal Says which command opens the store, and from which config. */
  command?: {
    config: string;
    path?: string;
    isServe: boolean;
    isVisitor: boolean;
    takesOver: boolean;
  };
}

export interface GateClientOptions
  extends Omit<ClientOptions, "baseUrl" | "apiKey" | "fetch"> {
  /** A user's email. Default: the built-in administrator, who cannot approve. */
  as?: string;
}

export type GatePaymentClientOptions = Pick<GateClientOptions, "as"> &
  Pick<SBO3LClientOptions, "timeoutMs" | "publicKey">;

/** @internal */
export interface GateWarning {
  message: string;
  path: (string | number)[];
  problem: string;
  /** It may well be meant, so `policy check` does not fail on it. */
  isAdvice: boolean;
}

export interface ExportOptions {
  /** Gives a `run` bundle that holds this session, with its approvals, and no other. */
  sessionId?: string;
}

export interface RolloverOptions {
  /** The new chain's key, as PKCS#8 PEM. Default: the present one. Save it first: the store opens with no other. */
  signingKey?: string;
  /** Must read the closed chain's bundle to its end, and resolve only once that is safely stored. */
  archive(bundle: ReadableStream<Uint8Array>): Promise<unknown>;
}

export interface Gate {
  client(options?: GateClientOptions): Client;
  paymentClient(options?: GatePaymentClientOptions): SBO3LClient;
  /** Both servers' routes. All but the health routes need a user's key. */
  fetch(input: string | URL | Request, init?: RequestInit): Promise<Response>;
  /** The signed chain, or one session of it, as JSON text. On PostgreSQL it throws: use `exportStream`. */
  exportBundle(options?: ExportOptions): string;
  /** The same bytes, in flat memory. */
  exportStream(options?: ExportOptions): ReadableStream<Uint8Array>;
  readonly publicKeyPem: string;
  /** The same key, in hex. */
  readonly receiptPublicKey: string;
  /** What the options allow but are unlikely to mean, and run-time changes that differ from them. */
  readonly warnings: string[];
  /** @internal The same, with the place of each. */
  readonly warningDetails: GateWarning[];
  /**
   * Takes up these options in place of the old ones, as a restart would, while calls go on. If they are
   * refused, the old ones stay. The store, `memoryLimit`, `redact` and `now` stay as they are, and
   * another `signingKey` must be the one that the store has been rolled over to.
   */
  reload(options: OpenGateOptions): Promise<void>;
  /**
   * Closes the chain and goes on with a new one, while calls go on. The old events are dropped once `archive`
   * has resolved. If an earlier rollover is unfinished, this only finishes it, and may not call `archive`.
   */
  rollover(options: RolloverOptions): Promise<void>;
  /** Signs the store's head and refuses further calls. Exports still work. */
  close(): void;
}

export interface OpenedGate extends Gate {
  /** On PostgreSQL, await it before you end the pool. */
  close(): void | Promise<void>;
}

/** The options that are JSON. */
function plain(options: OpenGateOptions): object {
  const { keeperhub } = options ?? {};
  return {
    ...options,
    keeperhub:
      typeof keeperhub === "object" && keeperhub
        ? { ...keeperhub, fetch: undefined }
        : keeperhub,
    notify: withoutFetch(options?.notify),
    store: undefined,
    redact: undefined,
    now: undefined,
    onProgress: undefined,
    shortLived: undefined,
  };
}

const handleFor = (options: OpenGateOptions): GateHandle =>
  new (core().GateHandle)(options, plain(options), courierFor(options?.notify));

/** Opens the store before it returns. Where that can take long, as in a migration, use `openGate`. */
export function createGate(options: GateOptions = {}): Gate {
  const handle = handleFor(options);
  handle.openNow(options);
  return gateFrom(handle);
}

/** `createGate` that lets other work run while the store is opened, migrated or locked. It takes any store. */
export async function openGate(
  options: OpenGateOptions = {},
): Promise<OpenedGate> {
  const handle = handleFor(options);
  await handle.open(options);
  return gateFrom(handle);
}

function gateFrom(gate: GateHandle): Gate {
  const warningDetails = (): GateWarning[] => gate.warnings();
  return registerGate(gate, {
    client: (options) =>
      clientFrom(gate.client(options), undefined, options?.tracer),
    paymentClient: (options) => paymentClientFrom(gate.paymentClient(options)),
    fetch: (input, init) => serve(gate, input, init),
    exportBundle(options) {
      const bundle = gate.exportNow(options);
      let text = "";
      try {
        for (
          let chunk = bundle.nextNow();
          chunk !== undefined;
          chunk = bundle.nextNow()
        )
          text += chunk;
        return text;
      } catch (cause) {
        if (!(cause instanceof RangeError)) throw cause;
        throw new GovernedToolsError(
          "answer_too_large",
          "the bundle is too long for a string; use exportStream()",
          { cause },
        );
      } finally {
        bundle.free();
      }
    },
    exportStream: (options) => streamOf(gate.export(options)),
    // Getters, because a Worker cannot make a fresh key at module scope.
    get publicKeyPem() {
      return gate.publicKeyPem();
    },
    get receiptPublicKey() {
      return gate.publicKeyHex();
    },
    get warnings() {
      return warningDetails().map(({ message }) => message);
    },
    get warningDetails() {
      return warningDetails();
    },
    reload: async (options) =>
      gate.reload(options, plain(options), courierFor(options?.notify)),
    rollover: async (options) =>
      gate.rollover(options, async (bundle: ExportHandle) =>
        options.archive(streamOf(bundle)),
      ),
    close: () => gate.close(),
  });
}
