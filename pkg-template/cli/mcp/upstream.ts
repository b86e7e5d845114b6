/** Requests to the server behind the proxy, under ids of the proxy's own. */

import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import type {
  JSONRPCErrorResponse,
  JSONRPCRequest,
  JSONRPCResponse,
  Result,
} from "@modelcontextprotocol/sdk/types.js";

/** A JSON-RPC error, which reaches the client with its code and data. */
export class RpcError extends Error {
  readonly body: JSONRPCErrorResponse["error"];

  constructor(body: JSONRPCErrorResponse["error"]) {
    super(body.message);
    this.body = body;
  }
}

/**
 * The SDK's `Client` does not fit here: it makes its own handshake, rewrites progress tokens and
 * error messages, and sets a deadline, all of which belong to the real client.
 */
export class Upstream {
  readonly #transport: Transport;
  readonly #waiting = new Map<unknown, (response: JSONRPCResponse) => void>();
  #lastId = 0;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Aborting `signal` cancels the request at the server. Its reason must be text. */
  request(method: string, params: JSONRPCRequest["params"], signal: AbortSignal): Promise<Result> {
    if (signal.aborted) return Promise.reject(new Error(`${signal.reason}; the server was not asked`));
    const id = ++this.#lastId;
    return new Promise<Result>((resolve, reject) => {
      this.#waiting.set(id, (response) =>
        "error" in response ? reject(new RpcError(response.error)) : resolve(response.result),
      );
      signal.addEventListener("abort", () => {
        if (!this.#waiting.has(id)) return;
        const params = { requestId: id, reason: signal.reason };
        this.#transport.send({ jsonrpc: "2.0", method: "notifications/cancelled", params }).catch(reject);
        reject(new Error(`${signal.reason}; the server had not answered, and may have done the work`));
      });
      this.#transport.send({ jsonrpc: "2.0", id, method, params }).catch(reject);
    }).finally(() => this.#waiting.delete(id));
  }

  receive(response: JSONRPCResponse): void {
    this.#waiting.get(response.id)?.(response);
  }
}
