// Lets the core call a user's own client. src/js/custom_client.rs declares the other side.
import type { ProxyCheckInput, ProxyRecordInput } from "../generated/core.js";

/** What a governed tool needs of a client. A test's mock will do. */
export interface GovernedClient {
  proxy: {
    check(sessionId: string, input: ProxyCheckInput): unknown;
    record(sessionId: string, input: ProxyRecordInput): unknown;
    getSession?(sessionId: string): unknown;
  };
  approvals?: { get?(id: string): unknown };
}

async function textOf(answer: unknown): Promise<string> {
  const value = await answer;
  try {
    return JSON.stringify(value) ?? "null";
  } catch {
    // The core then refuses it like any other strange answer.
    return "a value with no JSON form";
  }
}

/** @internal With `ownGetSession`, the core asks its own client about a lost record, and need not read the session. */
export function customClient(
  { proxy, approvals }: GovernedClient,
  ownGetSession: unknown,
) {
  return {
    check: (sessionId: string, body: string) =>
      textOf(proxy.check(sessionId, JSON.parse(body))),
    // A mock's `record` usually resolves to nothing, so only `ok: false` counts against it.
    record: async (sessionId: string, body: string) => {
      const answer = (await proxy.record(sessionId, JSON.parse(body))) as
        | { ok?: unknown }
        | undefined;
      return JSON.stringify({ ok: answer?.ok !== false });
    },
    session: (id: string) =>
      proxy.getSession && proxy.getSession !== ownGetSession
        ? textOf(proxy.getSession(id))
        : undefined,
    approval: (id: string) =>
      approvals?.get ? textOf(approvals.get(id)) : undefined,
  };
}
