/** An elicitation by URL, between a host and a server of different protocol versions. */

import { randomUUID } from "node:crypto";
import { childTexts } from "../../lib/internal.js";
import { type Profile, type Question, requireAnswerable } from "./peer.js";
import { Code, Fields, RpcError } from "./wire.js";

const ELICIT = "elicitation/create";
/** The `requestState` of questions that stand for an error. No call waits for their answers. */
const AFTER_ERROR = "url-elicitation-required";

/** Protocol 2025-11-25 requires an `elicitationId`, which 2026-07-28 does not have. */
export function legacyParams({ method, params }: Question): Fields {
  const lacksId =
    method === ELICIT &&
    params.value("mode") === "url" &&
    !params.value("elicitationId");
  return lacksId ? params.copy().set("elicitationId", randomUUID()) : params;
}

/**
 * An older server may fail a call with the links that a person must open first. Protocol 2026-07-28 has no such
 * error, so its host gets them as questions, and its answer is checked as a new call. Any other error is thrown again.
 */
export function questionsForError(error: unknown, profile: Profile): Fields {
  const isForLinks =
    error instanceof RpcError && error.code === Code.UrlElicitationRequired;
  const list = isForLinks
    ? new Fields(error.data).text("elicitations")
    : undefined;
  const links = list?.startsWith("[") ? childTexts(list) : [];
  if (links.length === 0) throw error;
  const inputRequests = new Fields();
  for (const [index, link] of links.entries()) {
    const params = new Fields(link)
      .set("mode", "url")
      .set("elicitationId", undefined);
    requireAnswerable(profile, { method: ELICIT, params }, "host");
    inputRequests.setText(
      `link-${index + 1}`,
      Fields.of({ method: ELICIT }).setText("params", params),
    );
  }
  const result = Fields.of({
    resultType: "input_required",
    requestState: AFTER_ERROR,
  });
  return result.setText("inputRequests", inputRequests);
}

/**
 * Returns whether a request answers such questions, and not all with a yes.
 * Calling again would only ask them again.
 */
export function isDeclined(params: Fields): boolean {
  if (params.value("requestState") !== AFTER_ERROR) return false;
  const answers = params.object("inputResponses");
  return answers
    .keys()
    .some((key) => answers.object(key).value("action") !== "accept");
}
