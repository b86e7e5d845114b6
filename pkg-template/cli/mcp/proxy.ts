/** Stands between an MCP client and a server, and lets only governed tool calls through. */

import { setMaxListeners } from "node:events";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import type { JSONRPCMessage, JSONRPCRequest, RequestId, Result } from "@modelcontextprotocol/sdk/types.js";
import { ErrorCode } from "@modelcontextprotocol/sdk/types.js";
import { classifyResult, textResult } from "../../adapters/mcp-results.js";
import { type Client, GovernanceDeniedError } from "../../lib/index.js";
import { govern } from "../../lib/internal.js";
import { describe } from "../failure.js";
import { isRecord } from "../settings.js";
import { warn } from "../terminal.js";
import type { Lifetime } from "./lifetime.js";
import type { McpSettings } from "./settings.js";
import { RpcError, Upstream } from "./upstream.js";

type Params = NonNullable<JSONRPCRequest["params"]>;

export interface ProxyOptions {
  client: Client;
  sessionId: string;
  settings: McpSettings;
  lifetime: Lifetime;
  toClient: Transport;
  toServer: Transport;
}

const CANCELLED = "the client cancelled the call";

export class McpProxy {
  readonly #options: ProxyOptions;
  readonly #upstream: Upstream;
  readonly #requests = new Map<RequestId, AbortController>();
  readonly #clientLeft = new AbortController();

  constructor(options: ProxyOptions) {
    this.#options = options;
    this.#upstream = new Upstream(options.toServer);
    // Each call that waits for a person listens, and there may be many.
    setMaxListeners(0, this.#clientLeft.signal);
    options.toClient.onmessage = (message) => this.#fromClient(message);
    options.toServer.onmessage = (message) => this.#fromServer(message);
    options.lifetime.clientLeft.then(() => this.#clientLeft.abort());
  }

  /** Gives up on every request under way, so that each call gets its record. */
  abandon(reason: string): void {
    this.#options.toClient.onmessage = undefined;
    for (const request of this.#requests.values()) request.abort(reason);
  }

  #fromServer(message: JSONRPCMessage): void {
    // Progress, logs and the server's own requests (roots, sampling, elicitation) pass as they are.
    if ("method" in message) pass(this.#options.toClient, message);
    else this.#upstream.receive(message);
  }

  #fromClient(message: JSONRPCMessage): void {
    const { toServer, lifetime } = this.#options;
    if (!("method" in message)) pass(toServer, message);
    else if ("id" in message) lifetime.track(this.#answer(message));
    else if (message.method === "notifications/cancelled") {
      this.#requests.get(message.params?.requestId as RequestId)?.abort(CANCELLED);
    }
    // A lax server would run a `tools/call` that has no id.
    else if (message.method.startsWith("notifications/")) pass(toServer, message);
  }

  async #answer({ id, method, params }: JSONRPCRequest): Promise<void> {
    const { toClient } = this.#options;
    if (this.#requests.has(id)) {
      const error = { code: ErrorCode.InvalidRequest, message: "a request with this id is under way" };
      return pass(toClient, { jsonrpc: "2.0", id, error });
    }
    const request = new AbortController();
    this.#requests.set(id, request);
    const outcome = await this.#handle(method, params, request.signal).then(
      (result) => ({ result }),
      (error) => ({
        error:
          error instanceof RpcError
            ? error.body
            : { code: ErrorCode.InternalError, message: describe(error) },
      }),
    );
    this.#requests.delete(id);
    if (request.signal.reason !== CANCELLED) pass(toClient, { jsonrpc: "2.0", id, ...outcome });
  }

  async #handle(method: string, params: Params | undefined, signal: AbortSignal): Promise<Result> {
    const forward = () => this.#upstream.request(method, params, signal);
    switch (method) {
      case "initialize":
        return withToolsOnly(await forward());
      case "ping":
      case "logging/setLevel":
        return forward();
      case "tools/list":
        return withMappedTools(await forward(), this.#options.settings.skillRefs);
      case "tools/call":
        return this.#callTool(params ?? {}, signal);
      default:
        // Resources and prompts would be a way round the policy.
        throw new RpcError({
          code: ErrorCode.MethodNotFound,
          message: `only tools are served here, not ${method}`,
        });
    }
  }

  async #callTool({ name, arguments: input, _meta }: Params, signal: AbortSignal): Promise<Result> {
    if (typeof name !== "string" || !isRecord(input ?? {})) {
      throw new RpcError({
        code: ErrorCode.InvalidParams,
        message: "a tool call needs a name, and an object as its arguments",
      });
    }
    const { client, sessionId, settings } = this.#options;
    const skillRef = settings.skillRefs.get(name);
    if (skillRef === undefined) {
      const denial = new GovernanceDeniedError("unmapped_tool", `tool "${name}" is not mapped to a skill`);
      warn(denial.message);
      return textResult(denial.message, true);
    }
    const run = (checked: unknown, _wait: { signal: AbortSignal }) =>
      this.#upstream.request("tools/call", { name, arguments: checked, _meta }, signal);
    // A call that came with the end of the input still runs. Only a wait for a person ends when the client leaves.
    const wait = new AbortController();
    const endWait = () => wait.abort("the client has left");
    const clientLeft = this.#clientLeft.signal;
    const onRequest = () => (clientLeft.aborted ? endWait() : clientLeft.addEventListener("abort", endWait));
    const approval = settings.approvalWaitMs > 0 ? { waitMs: settings.approvalWaitMs, onRequest } : undefined;
    const governed = govern(client, { sessionId, agentName: settings.agentName, skillRef }, run, {
      approval,
      classify: classifyResult,
    });
    try {
      return await governed(input ?? {}, { signal: AbortSignal.any([signal, wait.signal]) });
    } catch (error) {
      if (error instanceof RpcError) throw error;
      // As a result, not a protocol error, so that the model gets to read it.
      return textResult(describe(error), true);
    } finally {
      clientLeft.removeEventListener("abort", endWait);
    }
  }
}

/** Never waits: a peer that has stopped reading must not hold up the records. */
function pass(transport: Transport, message: JSONRPCMessage): void {
  transport.send(message).catch((error) => warn(`warning: a message was lost: ${describe(error)}`));
}

function withToolsOnly(result: Result): Result {
  const { tools, logging } = Object(result.capabilities);
  return { ...result, capabilities: { tools, logging } };
}

function withMappedTools(result: Result, skillRefs: Map<string, string>): Result {
  const tools = Array.isArray(result.tools) ? result.tools : [];
  return { ...result, tools: tools.filter((tool) => skillRefs.has(tool?.name)) };
}
