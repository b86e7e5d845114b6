// What the SDK passes to a tool's callback after its input, in version 1 or 2.
import { isRecord } from "../common/is-record.js";
import { type McpExtras, noteAnswer } from "./mcp-extras.js";
import { copyWith } from "./shared.js";

/** Version 1 has these members in the context itself, and version 2 in its `mcpReq`. */
interface RequestPart extends Record<string, unknown> {
  signal?: AbortSignal;
  _meta?: Record<string, unknown>;
}

/** Only version 2 has `mcpReq`, and rounds. */
export interface RequestContext extends RequestPart {
  sessionId?: string;
  http?: { authInfo?: { clientId?: string } };
  mcpReq?: RequestPart & { inputResponses?: unknown; requestState?(): unknown };
}

/** The functions by which a tool asks the host. Those with no method here take a whole request. */
const METHOD_OF_ASKER = {
  sendRequest: undefined,
  send: undefined,
  elicitInput: "elicitation/create",
  requestSampling: "sampling/createMessage",
};

/**
 * Returns the request's `_meta` as JSON text. A progress token only names the
 * request.
 */
export function metaOf(request: RequestContext | undefined): string {
  return JSON.stringify({
    ...(request?.mcpReq ?? request)?._meta,
    progressToken: undefined,
  });
}

/** Puts the answers of a round on the call's record. `asked` is the `inputRequests` that they answer. */
export function noteResponses(
  extras: McpExtras,
  responses: unknown,
  asked: unknown,
): void {
  for (const [key, response] of Object.entries(
    isRecord(responses) ? responses : {},
  )) {
    const question = isRecord(asked) ? asked[key] : undefined;
    const method = isRecord(question) ? String(question.method) : undefined;
    noteAnswer([extras], {
      method,
      kind: "result",
      text: JSON.stringify(response) ?? "null",
    });
  }
}

/**
 * Returns the context as the tool gets it: with the `_meta` that was checked,
 * and with each answer put on the record first.
 */
export function recordedContext(
  request: RequestContext | undefined,
  extras: McpExtras,
): RequestContext | undefined {
  if (!isRecord(request)) return request;
  const part = request.mcpReq ?? request;
  const changes: RequestPart = {};
  if (metaOf(request) !== (extras.meta ?? "{}"))
    changes._meta = {
      ...JSON.parse(extras.meta ?? "{}"),
      progressToken: part._meta?.progressToken,
    };
  for (const [name, method] of Object.entries(METHOD_OF_ASKER)) {
    const ask = part[name];
    if (typeof ask !== "function") continue;
    changes[name] = async (
      question: { method?: string },
      ...rest: unknown[]
    ) => {
      const result = await ask.call(part, question, ...rest);
      const text = JSON.stringify(result) ?? "null";
      noteAnswer([extras], {
        method: method ?? question.method,
        kind: "result",
        text,
      });
      return result;
    };
  }
  if (Object.keys(changes).length === 0) return request;
  return copyWith(
    request,
    request.mcpReq ? { mcpReq: copyWith(part, changes) } : changes,
  );
}
