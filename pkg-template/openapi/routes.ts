// The gate's routes as types, from which scripts/build/openapi.mjs writes the OpenAPI document.
//
// A member of `Tags` has operations as members, each with its summary as a comment. An operation has
// its `route`, what it takes as `query`, `headers` and `body`, and its answer under its status. A string is
// plain text. A route needs a key unless it is `public`.
import type * as wire from "../generated/core.js";
import type {
  ApprovalQuery,
  CallQuery,
  Client,
  ExplainInput,
  InboxQuery,
  NewUser,
  PageQuery,
  PaymentQuery,
  SessionEventQuery,
  SessionQuery,
} from "../lib/client-types.js";

type Method = (...args: never[]) => unknown;
/** What the client's method resolves to, which is the route's answer as it came. */
type Answer<Of extends Method> = Awaited<ReturnType<Of>>;
type Gate = Client["gate"];
type Fields = Record<string, unknown>;

/** Why a route under /api/ refused. A body that cannot be read has its cause in `message`. */
export interface Refusal {
  error: string;
  message?: string;
  /** With status 429 it is `rate_limited`: nothing was done, and `Retry-After` has the seconds to wait. */
  code?: string;
  statusCode?: number;
  /** The grant that exists already. */
  grantId?: string;
  /** Where a policy's mistake is. */
  path?: (string | number)[];
  problem?: string;
  /** The mistake in a role's limits. */
  details?: { instancePath: string; keyword: string; message: string }[];
}

interface PaymentProblem extends wire.ProblemDetail {
  /** This and `holds_equal_payments` come when KeeperHub refused the payment, or its outcome is unknown. */
  request_hash?: string;
  holds_equal_payments?: boolean;
  /** With `event_archived` if the request had an approval, and with `protocol.nonce_replay` if that was withdrawn. */
  approval_status?: wire.ApprovalStatus;
}

interface CheckInput extends wire.ProxyCheckInput {
  /** The caller's own name for the call, by which the list of calls finds an allow again. */
  callRef?: string;
  /** From a caller that will not run the call, and wants its denial on the chain. */
  refusal?: "unmapped_tool" | "tool_changed" | "repeated_key";
}

interface Reason {
  /** It goes on the chain. */
  reason: string;
}

interface Email {
  email: string;
}

interface Ok {
  ok: boolean;
}

interface Sessions {
  /** Open a session */
  openSession: {
    route: "POST /api/proxy/sessions";
    body: wire.OpenProxySessionInput;
    201: Answer<Client["proxy"]["openSession"]>;
  };
  /** Check a call. A denial is a 200 too, so run the tool only if `allowed` is true */
  check: {
    route: "POST /api/proxy/sessions/{id}/check";
    headers: {
      /** 16 to 64 ASCII characters. A repeat of a check that used an approval gets the same allow. */
      "Idempotency-Key"?: string;
    };
    body: CheckInput;
    200: Answer<Client["proxy"]["check"]>;
  };
  /** Record the output or the error of an allowed call */
  record: { route: "POST /api/proxy/sessions/{id}/record"; body: wire.ProxyRecordInput; 200: Ok };
  /** Close a session */
  closeSession: {
    route: "POST /api/proxy/sessions/{id}/close";
    200: Answer<Client["proxy"]["closeSession"]>;
  };
  /** Read a whole session */
  getSession: {
    route: "GET /api/proxy/sessions/{id}";
    query: {
      /** The answer is then only whether this check has a record. */
      checkId?: string;
    };
    200: Answer<Client["proxy"]["getSession"]> | { recorded: boolean };
  };
  /** List sessions */
  listSessions: { route: "GET /api/gate/sessions"; query: SessionQuery; 200: Answer<Gate["sessions"]> };
  /** Read a session's events in pages */
  listSessionEvents: {
    route: "GET /api/gate/sessions/{id}/events";
    query: SessionEventQuery;
    200: Answer<Gate["sessionEvents"]>;
  };
  /** List calls, newest first */
  listCalls: { route: "GET /api/gate/calls"; query: CallQuery; 200: Answer<Gate["calls"]> };
  /** Tell what a check would answer, and write nothing */
  explain: { route: "POST /api/gate/explain"; body: ExplainInput; 200: Answer<Gate["explain"]> };
  /** Erase a closed session's private data */
  eraseSession: { route: "POST /api/gate/erase"; body: { sessionId: string } & Reason; 200: Ok };
}

interface Approvals {
  /** List approvals in pages */
  listApprovals: { route: "GET /api/gate/approvals"; query: ApprovalQuery; 200: Answer<Gate["approvals"]> };
  /** List the oldest pending approvals */
  listPendingApprovals: { route: "GET /api/approvals"; 200: { approvals: wire.Approval[] } };
  /** Read an approval */
  getApproval: { route: "GET /api/approvals/{id}"; 200: Answer<Client["approvals"]["get"]> };
  /** Read an approval, by a path that only a gate has */
  getGateApproval: { route: "GET /api/gate/approvals/{id}"; 200: Answer<Client["approvals"]["get"]> };
  /** Read what surrounds an approval: its session, who may vote, and how it ended */
  reviewApproval: { route: "GET /api/gate/approvals/{id}/review"; 200: Answer<Gate["review"]> };
  /** Read approvals without their long arguments, with the count and the freeze */
  getInbox: {
    route: "GET /api/gate/inbox";
    query: Omit<InboxQuery, "watch"> & {
      /** The ids of at most 200 requests whose progress is wanted, with commas between them. */
      watch?: string;
    };
    200: Answer<Gate["inbox"]>;
  };
  /** Vote on an approval */
  decideApproval: {
    route: "POST /api/approvals/{id}/decision";
    body: { decision: wire.ApprovalDecision; reason?: string };
    200: Ok;
  };
  /** End a request that is pending, or approved and unused */
  withdrawApproval: { route: "POST /api/gate/approvals/{id}/withdraw"; body: Partial<Reason>; 200: Ok };
}

interface Payments {
  /** Ask for a payment. A denial is a 200 too, so read `decision` */
  submitPayment: {
    route: "POST /v1/payment-requests";
    headers: {
      /** 16 to 64 ASCII characters. A repeat gets the first answer. */
      "Idempotency-Key"?: string;
      /** The caller pays, so the gate starts no KeeperHub workflow. */
      "X-Payer"?: "caller";
      /** For approvers: what the payment buys, as JSON in base64url. Its SHA-256 is `x402_payload.resource_hash`. */
      "X-Purchase"?: string;
    };
    body: wire.PaymentRequest;
    200: wire.PaymentRequestResponse;
    answerHeaders: {
      /** The approval that the payment waits for. */
      "X-Approval-Id"?: string;
      /** On a repeat: what has become of that approval. */
      "X-Approval-Status"?: wire.ApprovalStatus;
    };
    /** A body that is too large, or is no JSON, is refused in plain text. */
    default: PaymentProblem | string;
  };
  /** List payments */
  listPayments: { route: "GET /api/gate/payments"; query: PaymentQuery; 200: Answer<Gate["payments"]> };
  /** Read a payment with its decisions, its approvals and its attempts */
  listPaymentEvents: {
    route: "GET /api/gate/payments/{requestHash}/events";
    query: PageQuery;
    200: Answer<Gate["paymentEvents"]>;
  };
  /** End a payment's unknown outcome. Give either `executionRef` or `executed` */
  settlePayment: {
    route: "POST /api/gate/payments/{requestHash}/settle";
    body: { executionRef?: string; executed?: false } & Reason;
    200: Ok;
  };
  /** Read the payment policy */
  getPaymentPolicy: { route: "GET /api/gate/payment-policy"; 200: Answer<Gate["paymentPolicy"]> };
  /** List what is spent of each budget */
  listBudgets: { route: "GET /api/gate/budgets"; query: PageQuery; 200: Answer<Gate["budgets"]> };
}

interface Policy {
  /** Read the policy in force */
  getPolicy: { route: "GET /api/gate/policy"; 200: Answer<Gate["policy"]> };
  /** Bring the gate in line with a policy */
  applyPolicy: {
    route: "POST /api/gate/policy";
    body: { policy: wire.Policy } & wire.ApplyPolicyOptions;
    200: { changes: wire.PolicyChange[] };
  };
  /** List skills */
  listSkills: { route: "GET /api/skills"; 200: Answer<Client["skills"]["list"]> };
  /** Read a skill */
  getSkill: { route: "GET /api/skills/{id}"; 200: Answer<Client["skills"]["get"]> };
  /** Publish a skill */
  publishSkill: {
    route: "POST /api/skills";
    body: wire.PublishSkillInput;
    201: Answer<Client["skills"]["publish"]>;
  };
  /** Deprecate a skill */
  deprecateSkill: {
    route: "POST /api/skills/{id}/deprecate";
    200: { skill: Omit<wire.Skill, "description" | "input_schema" | "output_schema" | "implementation"> };
  };
  /** List roles */
  listRoles: { route: "GET /api/roles"; 200: Answer<Client["roles"]["list"]> };
  /** Read a role */
  getRole: { route: "GET /api/roles/{id}"; 200: Answer<Client["roles"]["get"]> };
  /** Create a role */
  createRole: {
    route: "POST /api/roles";
    body: Omit<wire.CreateRoleInput, "limits"> & { limits?: wire.RoleLimits };
    201: Answer<Client["roles"]["create"]>;
  };
  /** List agents */
  listAgents: { route: "GET /api/agents"; 200: Answer<Client["agents"]["list"]> };
  /** Read an agent */
  getAgent: { route: "GET /api/agents/{id}"; 200: Answer<Client["agents"]["get"]> };
  /** Create an agent */
  createAgent: {
    route: "POST /api/agents";
    body: wire.CreateAgentInput;
    201: Answer<Client["agents"]["create"]>;
  };
  /** Change an agent */
  updateAgent: {
    route: "PATCH /api/agents/{id}";
    body: wire.UpdateAgentInput;
    200: Answer<Client["agents"]["update"]>;
  };
  /** Suspend, retire or restore an agent */
  setAgentStatus: {
    route: "POST /api/agents/{id}/status";
    body: { status: wire.AgentStatus };
    200: Answer<Client["agents"]["setStatus"]>;
  };
  /** Grant a skill to a role */
  createGrant: {
    route: "POST /api/grants";
    body: wire.CreateGrantInput;
    201: Answer<Client["grants"]["create"]>;
  };
  /** Revoke a grant */
  revokeGrant: { route: "POST /api/grants/{id}/revoke"; 200: Answer<Client["grants"]["revoke"]> };
  /** Forbid two roles to act in one session */
  createConflict: {
    route: "POST /api/sod-constraints";
    body: wire.CreateSodConstraintInput;
    201: Answer<Client["sod"]["create"]>;
  };
  /** Lift a conflict between two roles */
  revokeConflict: {
    route: "POST /api/sod-constraints/{id}/revoke";
    200: { sodConstraint: Omit<wire.SodConstraint, "scope"> };
  };
}

interface Users {
  /** Tell whose key this is */
  getMe: { route: "GET /api/gate/me"; 200: Answer<Gate["me"]> };
  /** List users */
  listUsers: { route: "GET /api/gate/users"; 200: Answer<Client["users"]["list"]> };
  /** Create a user, with a first key that is never shown again */
  createUser: { route: "POST /api/gate/users"; body: NewUser; 201: Answer<Client["users"]["create"]> };
  /** Change a user's rights */
  updateUser: {
    route: "POST /api/gate/users/update";
    body: Email & { changes: wire.UserChanges };
    200: Answer<Client["users"]["update"]>;
  };
  /** Remove a user */
  removeUser: { route: "POST /api/gate/users/remove"; body: Email; 200: Ok };
  /** Issue a further key to a user */
  issueKey: {
    route: "POST /api/gate/users/issue-key";
    body: Email & {
      /** RFC 3339. Default: the key never expires. */
      expiresAt?: string;
    };
    201: Answer<Client["users"]["issueKey"]>;
  };
  /** Revoke a key */
  revokeKey: { route: "POST /api/gate/users/revoke-key"; body: Email & { keyId: string }; 200: Ok };
}

interface Audit {
  /** Verify the whole chain */
  verifyChain: { route: "GET /api/audit/verify"; 200: Answer<Client["audit"]["verify"]> };
  /** Export the signed chain as a bundle */
  exportBundle: {
    route: "GET /api/gate/export";
    query: {
      /** Gives a bundle of this session alone. */
      sessionId?: string;
    };
    200: { manifest: Fields; events: Fields[] };
  };
  /** Read each role's agents, grants and conflicts */
  getAccessReview: {
    route: "GET /api/reports/access-review";
    200: Answer<Client["reports"]["accessReview"]>;
  };
  /** Count the last day's decisions by the hour */
  getStats: { route: "GET /api/gate/stats"; 200: Answer<Gate["stats"]> };
  /** List what is used of each quota */
  listQuotas: { route: "GET /api/gate/quotas"; query: PageQuery; 200: Answer<Gate["quotas"]> };
  /** Count how often each rule took effect */
  listRuleCounts: { route: "GET /api/gate/rule-counts"; 200: Answer<Gate["ruleCounts"]> };
  /** List the fullest totals of each rule */
  listRuleTotals: { route: "GET /api/gate/rule-totals"; query: PageQuery; 200: Answer<Gate["ruleTotals"]> };
}

interface Operations {
  /** Tell whether the gate is frozen */
  getStatus: { route: "GET /api/gate/status"; 200: Answer<Gate["status"]> };
  /** Deny all calls and payments */
  freeze: { route: "POST /api/gate/freeze"; body: Reason; 200: Answer<Gate["freeze"]> };
  /** End the freeze */
  unfreeze: { route: "POST /api/gate/unfreeze"; body: Reason; 200: Answer<Gate["unfreeze"]> };
  /** Read the metrics, in Prometheus' text format */
  getMetrics: { route: "GET /metrics"; 200: string; default: Refusal };
  /** Read this document */
  getOpenApi: { route: "GET /api/openapi.json"; 200: Answer<Client["openapi"]> };
  /** Tell whether the process answers */
  getHealth: { route: "GET /healthz"; public: true; 200: wire.Health };
  /** Tell whether the store answers */
  getReadiness: { route: "GET /readyz"; public: true; 200: wire.Health; 503: { status: "db_unreachable" } };
  /** Tell whether the process answers, as the SBO3L daemon does */
  getPaymentHealth: { route: "GET /v1/health"; public: true; 200: string };
  /** Count the payment decisions, as the SBO3L daemon does */
  getPaymentStatus: {
    route: "GET /v1/healthz";
    public: true;
    200: {
      status: "ok";
      version: string;
      audit_chain_head: string | null;
      audit_chain_length: number;
      uptime_seconds: number;
    };
    503: { status: "unhealthy" };
  };
}

export interface Tags {
  sessions: Sessions;
  approvals: Approvals;
  payments: Payments;
  policy: Policy;
  users: Users;
  audit: Audit;
  operations: Operations;
}
