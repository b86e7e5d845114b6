// The embedded gate.
import type {
  ApprovalRule,
  DeniedInput,
  ExportHandle,
  GateHandle,
  GateUser,
  KeepPolicy,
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
  /**
   * The tool policy. Without one, every check is denied. With a store, only
   * what changed since the last start is applied.
   */
  policy?: Policy;
  /**
   * The payment policy. Without one, every payment is denied, unless the store
   * already holds a payment policy.
   */
  payments?: PaymentPolicy;
  /** The workflow that an allowed payment triggers. It needs `store`. */
  keeperhub?: KeeperHubWebhook;
  /** Who decides a payment that `requires_human`. */
  paymentApproval?: Omit<ApprovalRule, "above">;
  /**
   * The gate's users. With a store, they replace the listed users of every gate
   * on it. If this is left out, those stay as they are.
   */
  users?: GateUser[];
  /**
   * An Ed25519 private key as PKCS#8 PEM. It is required with a store;
   * otherwise a fresh key is made.
   */
  signingKey?: string;
  /**
   * Where the chain is kept. The default is "memory", which starts every budget
   * afresh in each run. A gate that pays must set this, to "memory" or to a
   * store.
   */
  store?: GateStore | "memory";
  /**
   * How many bytes of chain are kept without a store. The default is 256 MiB.
   */
  memoryLimit?: number;
  /**
   * The public key that lets agents sign in to the payment route with EdDSA
   * JWTs, as SPKI PEM or 64 hex digits.
   */
  jwtPublicKey?: string;
  /** Changes each event's payload before it is hashed. If it throws, the call is refused. */
  redact?: (
    payload: Record<string, unknown>,
    eventType: string,
  ) => Record<string, unknown>;
  /**
   * Where the arguments and results of skills that name no `keep` go. Both are
   * "private" by default. `input` also covers sessions' labels.
   */
  keep?: KeepPolicy;
  /**
   * Where a denied call's arguments go. The default is "private", or "none"
   * when `redact` is given.
   */
  deniedInput?: DeniedInput;
  /** Who is told of requests for approval, denials and the like. */
  notify?: NotifyOptions[];
  /** Where people reach the console, for the links in notifications. */
  publicUrl?: string;
  /**
   * What each user may send to `fetch`. By default there is no limit. With
   * `{}`, it is 1,000 requests a second and 256 MiB a minute.
   */
  rateLimit?: { requestsPerSecond?: number; bytesPerMinute?: number };
  /** The gate's clock, which returns milliseconds since the epoch. */
  now?: () => number;
  /**
   * Called with how many events have been read, and of how many, while a store
   * is migrated or its state is rebuilt.
   */
  onProgress?: (done: number, total: number) => void;
}

/** @internal A place that holds one head for each store. */
export interface HeadShelf {
  name: string;
  read(storeId: string): string | undefined;
  write(storeId: string, head: string): void;
}

export interface OpenGateOptions extends Omit<GateOptions, "store"> {
  /**
   * Where the chain is kept. The default is "memory", which starts every budget
   * afresh in each run. A gate that pays must set this, to "memory" or to a
   * store.
   */
  store?: GateStore | PostgresStore | "memory";
  /** @internal A small store is then not verified whole as it opens. */
  shortLived?: boolean;
  /** @internal Where the newest signed head is saved. */
  headShelves?: { beside: HeadShelf; home?: HeadShelf };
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
  /**
   * The email of the user to act as. The default is the built-in administrator,
   * who cannot approve.
   */
  as?: string;
}

export type GatePaymentClientOptions = Pick<GateClientOptions, "as"> &
  Pick<SBO3LClientOptions, "timeoutMs" | "publicKey">;

/** @internal */
export interface GateWarning {
  message: string;
  path: (string | number)[];
  problem: string;
  /**
   * Whether it may well be meant, in which case `policy check` does not fail on
   * it.
   */
  isAdvice: boolean;
}

export interface ExportOptions {
  /**
   * Exports a `run` bundle that holds this session, with its approvals, and no
   * other.
   */
  sessionId?: string | undefined;
  /**
   * Adds private values to the bundle, as `revealed`: those of every session,
   * or of the sessions about one subject. Credentials are never among them.
   */
  reveal?: "all" | { subject: string } | undefined;
  /** The `id` of one of `client.gate.chains()`. The default is the current chain. */
  chain?: string | undefined;
}

export interface RolloverOptions {
  /**
   * The new chain's key, as PKCS#8 PEM. The default is the present one. Save it
   * first: the store opens with no other.
   */
  signingKey?: string;
  /**
   * Stores the closed chain. It must read the bundle to its end, and resolve
   * only once that is safely stored.
   */
  archive(bundle: ReadableStream<Uint8Array>): Promise<unknown>;
}

export interface PruneOptions {
  /** An RFC 3339 time. The archived chains that closed before it are deleted. */
  before: string;
}

export interface PruneReport {
  /** How many chains this call has pruned. */
  chains: number;
  /** How many events it has deleted. */
  events: number;
  /** When the oldest whole chain began, or `null` if nothing was ever pruned. */
  prunedBefore: string | null;
}

export interface Gate {
  client(options?: GateClientOptions): Client;
  paymentClient(options?: GatePaymentClientOptions): SBO3LClient;
  /**
   * Serves the routes of a MakerChecker server and an SBO3L daemon. All but the
   * health routes need a user's key.
   */
  fetch(input: string | URL | Request, init?: RequestInit): Promise<Response>;
  /**
   * Returns the signed chain, or one session of it, as JSON text. On PostgreSQL
   * it throws: use `exportStream`.
   */
  exportBundle(options?: ExportOptions): string;
  /** Streams the same bytes as `exportBundle`, in flat memory. */
  exportStream(options?: ExportOptions): ReadableStream<Uint8Array>;
  readonly publicKeyPem: string;
  /** The key of `publicKeyPem`, in hex. */
  readonly receiptPublicKey: string;
  /** What the options allow but are unlikely to mean, and run-time changes that differ from them. */
  readonly warnings: string[];
  /** @internal The same warnings, with the place of each. */
  readonly warningDetails: GateWarning[];
  /**
   * Takes up these options in place of the old ones, as a restart would, while calls go on. If they are
   * refused, the old ones stay. The store, `memoryLimit`, `redact` and `now` stay as they are, and
   * another `signingKey` must be the one that the store has been rolled over to.
   */
  reload(options: OpenGateOptions): Promise<void>;
  /**
   * Closes and archives the chain, and goes on with a new one, while calls go
   * on. A store keeps the closed chain, and a gate in memory prunes it. If an
   * earlier rollover is unfinished, this only finishes it, and may not call
   * `archive`.
   */
  rollover(options: RolloverOptions): Promise<void>;
  /**
   * Deletes old archived chains with their private data, but for what is live,
   * while calls go on. It also finishes a prune that was interrupted.
   */
  prune(options: PruneOptions): Promise<PruneReport>;
  /** Signs the store's head and refuses further calls. Exports still work. */
  close(): void;
}

export interface OpenedGate extends Gate {
  /** Closes the gate. On PostgreSQL, await it before you end the pool. */
  close(): void | Promise<void>;
}

/** Returns the options that are JSON. */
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
    headShelves: undefined,
  };
}

const handleFor = (options: OpenGateOptions): GateHandle =>
  new (core().GateHandle)(options, plain(options), courierFor(options?.notify));

/**
 * Creates a gate, and opens its store before it returns. Where that can take
 * long, as in a migration, use `openGate`.
 */
export function createGate(options: GateOptions = {}): Gate {
  const handle = handleFor(options);
  handle.openNow(options);
  return gateFrom(handle);
}

/**
 * Works like `createGate`, but lets other work run while the store is opened,
 * migrated or locked. It takes any store.
 */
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
    // These are getters, because a Worker cannot make a fresh key at module
    // scope.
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
    prune: async (options) => gate.prune(options),
    close: () => gate.close(),
  });
}
