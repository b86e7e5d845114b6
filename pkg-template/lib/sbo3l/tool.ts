import { GovernedToolsError } from "../errors.js";
import { findSignal } from "../find-signal.js";
import { core } from "../wasm.js";
import { HANDLE, type SBO3LClient } from "./client.js";
import type { KeeperHubWebhook } from "./keeperhub.js";
import type { Decision } from "./types.js";

export const DEFAULT_KH_WORKFLOW_ID = "m4t4cnpmhv8qquce3bv3c";

/** As much of a daemon's answer as the tool reads. */
export interface SBO3LSubmitResult {
  decision: Decision;
  deny_code: string | null;
  matched_rule_id: string | null;
  request_hash: string;
  policy_hash: string;
  audit_event_id: string;
  receipt: { execution_ref?: string | null | undefined };
}

export interface SBO3LClientLike {
  submit(
    // biome-ignore lint/suspicious/noExplicitAny: a model's unchecked JSON, which each client types in its own way
    request: any,
    options?: { idempotencyKey?: string },
  ): Promise<SBO3LSubmitResult>;
}

export interface SBO3LKeeperHubToolOptions {
  client: SBO3LClientLike;
  /**
   * This is echoed as `kh_workflow_id_advisory`. It never decides where
   * anything is sent.
   */
  workflowId?: string | undefined;
  name?: string | undefined;
  description?: string | undefined;
  /**
   * Returns a request's idempotency key. By default each call gets a new key,
   * which is used again only to recover an unknown outcome.
   */
  idempotencyKey?:
    | ((request: Record<string, unknown>) => string | Promise<string>)
    | undefined;
  /** Makes the tool itself trigger the payment on an allow. It needs `publicKey`. */
  keeperhub?: KeeperHubWebhook | undefined;
  /** The receipt signer's key, as SPKI PEM or 64 hex digits. */
  publicKey?: string | undefined;
}

export interface SBO3LKeeperHubToolDescriptor {
  name: string;
  description: string;
  /** A JSON Schema. */
  parameters: {
    type: "object";
    properties: { aprp_json: { type: "string"; description: string } };
    required: ["aprp_json"];
    additionalProperties: false;
  };
  /**
   * Takes a request as JSON text, as an object or as `{ aprp_json }`. Resolves to JSON text and never rejects.
   * An abort signal among the further arguments, such as `{ signal }`, tells it that its caller has gone.
   */
  func: (input: string | object, ...rest: unknown[]) => Promise<string>;
  /**
   * Forgets a payment of unknown outcome, so that equal payments go through
   * again. It is for an operator who has looked the payment up.
   */
  settlePayment: (requestHash: string) => void;
}

function workflowIdFromEnvironment(): string | undefined {
  try {
    return Object(globalThis).process.env.SBO3L_KEEPERHUB_WORKFLOW_ID;
  } catch {
    // A page has no environment, and Deno may refuse to show its own.
    return undefined;
  }
}

/**
 * Returns the tool through which a model asks to pay. Keep one for the agent's
 * life: it remembers unknown outcomes.
 */
export function sbo3lKeeperHubTool(
  options: SBO3LKeeperHubToolOptions,
): SBO3LKeeperHubToolDescriptor {
  const handle = new (core().PaymentToolHandle)(
    options,
    workflowIdFromEnvironment() || DEFAULT_KH_WORKFLOW_ID,
    (options?.client as SBO3LClient | undefined)?.[
      HANDLE
    ]?.gateForgetsByDefault() ?? false,
  );
  const { client, idempotencyKey: keyFor } = options;
  const submitter = {
    submit: (request: string, idempotencyKey: string) =>
      client.submit(JSON.parse(request), { idempotencyKey }),
    chosenKey: (request: string) => keyFor?.(JSON.parse(request)),
  };
  const tool: SBO3LKeeperHubToolDescriptor = {
    name: options.name ?? "sbo3l_keeperhub_payment_request",
    description: options.description ?? handle.description(),
    parameters: handle.parameters(),
    func: (input, ...rest) => handle.call(submitter, input, findSignal(rest)),
    settlePayment: (requestHash) => handle.settle(requestHash),
  };
  // A descriptor is often spread into a framework's own tool, which must not get the operator's method.
  return Object.defineProperty(tool, "settlePayment", { enumerable: false });
}

/** Makes the tool and registers its `func` on an AutoGen-style agent. */
export function registerSbo3lKeeperHubTool(
  agent: object,
  options: SBO3LKeeperHubToolOptions,
): SBO3LKeeperHubToolDescriptor {
  const tool = sbo3lKeeperHubTool(options);
  const { registerFunction, register_function, functionMap, function_map } =
    Object(agent);
  const register = [registerFunction, register_function].find(
    (method) => typeof method === "function",
  );
  const map = [functionMap, function_map].find(
    (member) => member && typeof member === "object",
  );
  if (register) register.call(agent, { [tool.name]: tool.func });
  else if (map instanceof Map) map.set(tool.name, tool.func);
  else if (map) map[tool.name] = tool.func;
  else {
    throw new GovernedToolsError(
      "unsupported_agent",
      "the agent has no registerFunction or register_function method, and no functionMap or function_map; " +
        "call sbo3lKeeperHubTool and register its func yourself",
    );
  }
  return tool;
}
