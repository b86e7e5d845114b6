// The two halves of a governed call, for a tool that another program runs.
import type { CallText } from "./call-text.js";
import type { GovernedClient } from "./custom-client.js";
import type { ApprovalOptions, GovernContext } from "./govern-types.js";
import { type Ending, forCore } from "./hosts.js";
import { ownerOf } from "./owners.js";
import {
  begin,
  giveUp,
  requireArgument,
  stateOf,
  ToolCall,
} from "./tool-call.js";

/**
 * Checks a call, which is the first half. Resolves to the check's id, or throws
 * the denial.
 */
export async function checkCall(
  client: GovernedClient,
  context: GovernContext,
  input: CallText,
  {
    approval,
    signal,
    callRef,
  }: {
    approval?: ApprovalOptions;
    signal?: AbortSignal | undefined;
    callRef?: string;
  } = {},
): Promise<string> {
  const state = stateOf(client);
  const ticket = await begin(
    client,
    state,
    new ToolCall({ context, approval }, input, { callRef }),
    signal,
  );
  if (signal?.aborted) return await giveUp(state, ticket, signal);
  return state.governor.handOver(ticket) as string;
}

/**
 * Records a call from any process, which is the second half. A record that
 * cannot be delivered waits for `flush`.
 */
export async function recordCall(
  client: GovernedClient,
  sessionId: string,
  checkId: string,
  ending: Ending,
  inputDiffers: boolean,
): Promise<void> {
  const governor = ownerOf(client.proxy)?.governor;
  const ticket = governor?.takeOver(sessionId, checkId);
  requireArgument(
    ticket !== undefined,
    "client must come from createClient or gate.client",
  );
  await governor?.finishForHost(
    ticket as number,
    ...forCore(ending),
    inputDiffers,
  );
}
