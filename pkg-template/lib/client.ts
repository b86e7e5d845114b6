// The client's methods. Each names an operation; its route and its retries are in the core.
import type {
  ApplyPolicyOptions,
  ClientHandle,
  Operation,
  Policy,
  PolicyChange,
  ProxyRecordInput,
  RunDetail,
} from "../generated/core.js";
import type {
  CallOptions,
  Client,
  ClientOptions,
  InboxQuery,
  RunWaitOptions,
} from "./client-types.js";
import { GovernedToolsError, messageOf } from "./errors.js";
import { findSignal } from "./find-signal.js";
import { afterStopping, type OpenStream } from "./generators.js";
import { type Owner, ownerOf, registerOwner } from "./owners.js";
import { recordable } from "./recordable.js";
import { checkedTracer } from "./tracing.js";
import { core } from "./wasm.js";

/** Picks only these fields, in this order, as the official SDK sends them. */
const fields =
  (...names: string[]) =>
  (input: object) =>
    Object.fromEntries(
      names.map((name) => [
        name,
        (input as Record<string, unknown> | undefined)?.[name],
      ]),
    );

const whole = (input: unknown) => input;

function recordBody(record?: ProxyRecordInput): unknown {
  try {
    const { checkId, output, error, answers, inputDiffers } = record ?? {};
    return {
      checkId,
      output: recordable(output),
      error: recordable(error),
      answers,
      inputDiffers,
    };
  } catch (cause) {
    const message = `the request has no JSON form: ${messageOf(cause)}`;
    throw new GovernedToolsError("invalid_argument", message, { cause });
  }
}

/** @internal */
export function clientFrom(
  handle: ClientHandle,
  clientOptions?: ClientOptions,
  tracer = clientOptions?.tracer,
): Client {
  const read = (operation: Operation) => (options?: CallOptions) =>
    handle.call(operation, undefined, undefined, options);
  const byId = (operation: Operation) => (id: string, options?: CallOptions) =>
    handle.call(operation, id, undefined, options);
  const send =
    <Input>(
      operation: Operation,
      toPayload: (input: Input) => unknown = whole,
    ) =>
    async (input?: Input, options?: CallOptions) =>
      handle.call(operation, undefined, toPayload(input as Input), options);
  const sendTo =
    <Input>(
      operation: Operation,
      toPayload: (input: Input) => unknown = whole,
    ) =>
    async (id: string, input?: Input, options?: CallOptions) =>
      handle.call(operation, id, toPayload(input as Input), options);

  const streams = new Set<OpenStream>();

  const client: Client = {
    health: read("Health"),
    ready: read("Ready"),
    metrics: read("Metrics"),
    openapi: read("OpenApi"),
    flows: {
      trigger: sendTo("TriggerFlow", (input) => ({ input })),
      publish: send("PublishFlow", (definition) => ({ definition })),
      list: read("ListFlows"),
      get: byId("GetFlow"),
    },
    runs: {
      list: read("ListRuns"),
      get: byId("GetRun"),
      wait: (id, options) => handle.waitForRun(id, options),
    },
    approvals: {
      list: read("ListApprovals"),
      get: byId("GetApproval"),
      decide: (id, decision, reason, options) =>
        handle.call("DecideApproval", id, { decision, reason }, options),
      withdraw: sendTo("GateWithdrawApproval", (reason) => ({ reason })),
    },
    agents: {
      list: read("ListAgents"),
      create: send("CreateAgent"),
      get: byId("GetAgent"),
      update: sendTo("UpdateAgent"),
      setStatus: sendTo("SetAgentStatus", (status) => ({ status })),
    },
    roles: {
      list: read("ListRoles"),
      create: send("CreateRole"),
      get: byId("GetRole"),
    },
    skills: {
      list: read("ListSkills"),
      publish: send("PublishSkill"),
      get: byId("GetSkill"),
      deprecate: byId("DeprecateSkill"),
    },
    grants: { create: send("CreateGrant"), revoke: byId("RevokeGrant") },
    sod: { create: send("CreateConstraint"), revoke: byId("RevokeConstraint") },
    triggers: {
      list: read("ListTriggers"),
      create: send("CreateTrigger"),
      update: sendTo("UpdateTrigger"),
    },
    webhookEndpoints: {
      list: read("ListWebhookEndpoints"),
      create: send("CreateWebhookEndpoint"),
    },
    reports: { accessReview: read("AccessReview") },
    audit: { verify: read("VerifyAudit") },
    proxy: {
      openSession: send(
        "OpenSession",
        fields(
          "label",
          "externalRef",
          "context",
          "reuse",
          "sharedWith",
          "subject",
          "onBehalfOf",
        ),
      ),
      check: sendTo(
        "Check",
        fields(
          "agentName",
          "skillRef",
          "input",
          "approvalId",
          "waitedFor",
          "links",
          "meta",
          "callRef",
        ),
      ),
      record: sendTo("Record", recordBody),
      closeSession: (id, options) =>
        afterStopping(
          [...streams].filter(({ sessionId }) => sessionId === id),
          () => handle.call("CloseSession", id, undefined, options),
        ),
      getSession: byId("GetSession"),
    },
    users: {
      list: read("GateUsers"),
      create: send("GateCreateUser"),
      update: (email, changes, options) =>
        handle.call("GateUpdateUser", undefined, { email, changes }, options),
      remove: send("GateRemoveUser", (email) => ({ email })),
      issueKey: async (email, key = {}, options) => {
        // A bare date or number has no members, and would give a key that never expires.
        if (Object.prototype.toString.call(key) !== "[object Object]") {
          throw new GovernedToolsError(
            "invalid_option",
            "issueKey takes its expiry as { expiresAt }",
          );
        }
        return handle.call(
          "GateIssueKey",
          undefined,
          { ...key, email },
          options,
        );
      },
      revokeKey: (email, keyId, options) =>
        handle.call("GateRevokeKey", undefined, { email, keyId }, options),
    },
    gate: {
      me: read("GateMe"),
      status: read("GateStatus"),
      freeze: send("GateFreeze", (reason) => ({ reason })),
      unfreeze: send("GateUnfreeze", (reason) => ({ reason })),
      sessions: send("GateSessions"),
      sessionEvents: sendTo("GateSessionEvents"),
      payments: send("GatePayments"),
      paymentEvents: sendTo("GatePaymentEvents"),
      paymentPolicy: read("GatePaymentPolicy"),
      settlePayment: async (requestHash, settlement, reason, options) =>
        handle.call(
          "GateSettlePayment",
          requestHash,
          { ...settlement, reason },
          options,
        ),
      approvals: send("GateApprovals"),
      inbox: send("GateInbox", (query?: InboxQuery) => ({
        ...query,
        watch: query?.watch?.toString(),
      })),
      review: byId("GateReview"),
      calls: send("GateCalls"),
      events: send("GateEvents"),
      explain: send("GateExplain"),
      erase: async (target, reason, options) =>
        handle.call("GateErase", undefined, { ...target, reason }, options),
      chains: send("GateChains"),
      stats: read("GateStats"),
      quotas: send("GateQuotas"),
      ruleCounts: read("GateRuleCounts"),
      ruleTotals: send("GateRuleTotals"),
      budgets: send("GateBudgets"),
      policy: read("GatePolicy"),
    },
    flush: (options) => handle.flush(false, options),
    close: (options) =>
      afterStopping([...streams], () => handle.flush(true, options)),
  };
  registerOwner(client, {
    handle,
    options: clientOptions,
    governor: handle.governor(),
    streams,
    tracer: checkedTracer(tracer),
  });
  return client;
}

/**
 * Creates a client for a MakerChecker server, or for a gate behind
 * `governed-tools serve`.
 */
export function createClient(options: ClientOptions): Client {
  return clientFrom(new (core().ClientHandle)(options), { ...options });
}

function requireOwner(client: Client, caller: string): Owner {
  const owner = ownerOf(client?.proxy);
  if (owner) return owner;
  throw new GovernedToolsError(
    "invalid_argument",
    `${caller} needs a client from createClient or gate.client`,
  );
}

/** Brings a gate or a real server in line with a policy, and resolves to the changes. */
export async function applyPolicy(
  client: Client,
  policy: Policy,
  options?: ApplyPolicyOptions,
): Promise<PolicyChange[]> {
  const { handle, options: clientOptions } = requireOwner(
    client,
    "applyPolicy",
  );
  const { ClientHandle } = core();
  // The small module cannot compare policies, so this one reaches the same server in the same way.
  return (
    handle instanceof ClientHandle ? handle : new ClientHandle(clientOptions)
  ).applyPolicy(policy, options);
}

export type FlowToolOptions = Omit<RunWaitOptions, "signal">;

/**
 * Returns a tool that runs a flow on a real server, through its approval gates.
 * It resolves to the finished run whatever its status, so read `run.status`. An
 * abort signal may follow the input.
 */
export function flowTool<
  TInput extends Record<string, unknown> = Record<string, unknown>,
>(
  client: Client,
  flowName: string,
  options?: FlowToolOptions,
): (input: TInput, ...rest: unknown[]) => Promise<RunDetail> {
  const { handle } = requireOwner(client, "flowTool");
  return async (input, ...rest) =>
    handle.runFlow(flowName, input, options, findSignal(rest));
}
