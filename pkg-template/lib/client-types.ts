import type * as wire from "../generated/core.js";
import type { GovernedToolsError } from "./errors.js";
import type { Tracer } from "./tracing.js";

export type {
  ApprovalQuery,
  CallQuery,
  ExplainInput,
  NewUser,
  PageQuery,
  PaymentQuery,
  SessionEventQuery,
  SessionQuery,
} from "../generated/core.js";

/** A pending approval. A real server sends only some of the fields that a gate does. */
export type PendingApproval = wire.PendingApprovalFields &
  Partial<Omit<wire.Approval, keyof wire.PendingApprovalFields>>;

/** How a client delivers the records of governed calls. */
export interface RecordOptions {
  /**
   * With `"background"`, a governed call returns without waiting for its
   * record. The default is `"wait"`.
   */
  record?: wire.RecordMode;
  /**
   * Called when a record first fails, and when it is refused for good. The
   * default is a console warning.
   */
  onRecordError?: (error: GovernedToolsError) => unknown;
  /**
   * Called with each delivery that outlives its call, so that a Worker can stay
   * alive for it.
   */
  waitUntil?: (delivery: Promise<void>) => unknown;
}

export interface ClientOptions extends RecordOptions {
  /** The server's origin, without `/api`. */
  baseUrl: string;
  apiKey?: string;
  fetch?: typeof fetch;
  /**
   * The time limit for each call, with its retries and its body. Unless it is
   * set, each attempt has 30,000 ms.
   */
  timeoutMs?: number;
  /** How often a request is repeated where that is safe. The default is 3. */
  retries?: number;
  /** An OpenTelemetry `Tracer`, which gets one span for each governed call. */
  tracer?: Tracer;
}

export interface CallOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
}

export interface RunWaitOptions extends CallOptions {
  /** Called with the run each time it has changed. */
  onUpdate?: (run: wire.RunDetail) => unknown;
}

export interface InboxQuery extends wire.ApprovalQuery {
  /** The ids of at most 200 requests whose progress is wanted, whatever the filters. */
  watch?: string[];
}

/** What became of a payment whose outcome was unknown: the execution that paid it, or that none ran. */
export type PaymentSettlement = { executionRef: string } | { executed: false };

export interface KeyOptions {
  /**
   * When the key expires, as a `Date` or RFC 3339 text. By default it never
   * does.
   */
  expiresAt?: string | Date;
}

type Fields = Record<string, unknown>;
type Read<Answer> = (options?: CallOptions) => Promise<Answer>;
type ById<Answer> = (id: string, options?: CallOptions) => Promise<Answer>;
type Send<Input, Answer> = (
  input: Input,
  options?: CallOptions,
) => Promise<Answer>;
type SendTo<Input, Answer> = (
  id: string,
  input: Input,
  options?: CallOptions,
) => Promise<Answer>;
type Paged<Query, Item> = (
  query?: Query,
  options?: CallOptions,
) => Promise<wire.Page<Item>>;
type PagedHistory<Query, Item> = (
  query?: Query,
  options?: CallOptions,
) => Promise<wire.HistoryPage<Item>>;

/** A MakerChecker server or a gate. No method uses `this`. */
export interface Client {
  health: Read<wire.Health>;
  ready: Read<wire.Health>;
  /**
   * Returns Prometheus text. A gate serves it to an administrator or an
   * auditor, and a server where it is switched on.
   */
  metrics: Read<string>;
  openapi: Read<Fields>;
  flows: {
    trigger: (
      name: string,
      input?: Fields,
      options?: CallOptions,
    ) => Promise<{ runId: string }>;
    publish: Send<Fields, wire.PublishedFlow>;
    list: Read<{ flows: wire.FlowSummary[] }>;
    get: (name: string, options?: CallOptions) => Promise<wire.FlowDetail>;
  };
  runs: {
    list: Read<{ runs: wire.RunSummary[] }>;
    get: ById<wire.RunDetail>;
    /** Polls until the run has ended, in whatever way. Without `timeoutMs` there is no deadline. */
    wait: (id: string, options?: RunWaitOptions) => Promise<wire.RunDetail>;
  };
  approvals: {
    list: Read<{ approvals: PendingApproval[] }>;
    /** Only a gate has this route. */
    get: ById<{ approval: wire.Approval }>;
    decide: (
      id: string,
      decision: wire.ApprovalDecision,
      reason?: string,
      options?: CallOptions,
    ) => Promise<{ ok: boolean }>;
    /**
     * Ends a request that is pending, or approved and unused. It needs a gate.
     */
    withdraw: (
      id: string,
      reason?: string,
      options?: CallOptions,
    ) => Promise<{ ok: boolean }>;
  };
  agents: {
    list: Read<{ agents: wire.Agent[] }>;
    create: Send<wire.CreateAgentInput, { agent: wire.Agent }>;
    get: ById<wire.AgentDetail>;
    update: SendTo<wire.UpdateAgentInput, { agent: wire.Agent }>;
    setStatus: SendTo<wire.AgentStatus, { agent: wire.Agent }>;
  };
  roles: {
    list: Read<{ roles: wire.Role[] }>;
    create: Send<wire.CreateRoleInput, { role: wire.Role }>;
    get: ById<wire.RoleDetail>;
  };
  skills: {
    list: Read<{ skills: wire.Skill[] }>;
    publish: Send<wire.PublishSkillInput, { skill: wire.Skill }>;
    get: ById<wire.SkillDetail>;
    deprecate: ById<{ skill: wire.Skill }>;
  };
  grants: {
    create: Send<wire.CreateGrantInput, { grant: wire.Grant }>;
    revoke: ById<{ grant: wire.Grant }>;
  };
  sod: {
    create: Send<
      wire.CreateSodConstraintInput,
      { sodConstraint: wire.SodConstraint }
    >;
    revoke: ById<{ sodConstraint: wire.SodConstraint }>;
  };
  triggers: {
    list: Read<{ triggers: wire.Trigger[] }>;
    create: Send<wire.CreateTriggerInput, { trigger: wire.Trigger }>;
    update: SendTo<{ enabled: boolean }, { trigger: wire.Trigger }>;
  };
  webhookEndpoints: {
    list: Read<{ webhookEndpoints: wire.WebhookEndpoint[] }>;
    create: Send<
      wire.CreateWebhookEndpointInput,
      { webhookEndpoint: wire.WebhookEndpoint }
    >;
  };
  reports: { accessReview: Read<wire.AccessReview> };
  audit: { verify: Read<wire.AuditVerifyResult> };
  proxy: {
    openSession: Send<wire.OpenProxySessionInput, wire.OpenedSession>;
    /**
     * Returns the answer as it came. `governedTool` also makes sure that it is
     * well formed.
     */
    check: SendTo<wire.ProxyCheckInput, wire.ProxyCheckResult>;
    record: SendTo<wire.ProxyRecordInput, { ok: boolean }>;
    /** Closes a session, after trying to deliver the waiting records. */
    closeSession: ById<{ session: wire.ProxySession }>;
    getSession: ById<wire.ProxySessionDetail>;
  };
  /**
   * These methods need a gate. An administrator changes users, and an auditor
   * may list them.
   */
  users: {
    list: Read<{ users: wire.UserSummary[] }>;
    /**
     * Creates a user and returns their first key, which is never shown again.
     */
    create: Send<wire.NewUser, { user: wire.UserSummary } & wire.IssuedKey>;
    update: (
      email: string,
      changes: wire.UserChanges,
      options?: CallOptions,
    ) => Promise<{ user: wire.UserSummary }>;
    remove: (email: string, options?: CallOptions) => Promise<{ ok: boolean }>;
    issueKey: (
      email: string,
      key?: KeyOptions,
      options?: CallOptions,
    ) => Promise<wire.IssuedKey>;
    revokeKey: (
      email: string,
      keyId: string,
      options?: CallOptions,
    ) => Promise<{ ok: boolean }>;
  };
  /** Routes that only a gate has. A filtered page may be short while `next` is not null. */
  gate: {
    me: Read<wire.GateIdentity>;
    /**
     * Returns whether the gate is frozen, by whom and why. Any user may ask.
     */
    status: Read<wire.GateStatus>;
    /**
     * Makes every gate on the store deny all calls and payments until
     * `unfreeze`. Only an administrator may do this.
     */
    freeze: (reason: string, options?: CallOptions) => Promise<wire.GateStatus>;
    unfreeze: (
      reason: string,
      options?: CallOptions,
    ) => Promise<wire.GateStatus>;
    sessions: PagedHistory<wire.SessionQuery, wire.SessionSummary>;
    sessionEvents: (
      id: string,
      query?: wire.SessionEventQuery,
      options?: CallOptions,
    ) => Promise<wire.SessionEvents>;
    payments: PagedHistory<wire.PaymentQuery, wire.PaymentSummary>;
    /**
     * Returns the events of one payment, oldest first: its decisions, its
     * approvals and its attempts.
     */
    paymentEvents: (
      requestHash: string,
      query?: wire.PageQuery,
      options?: CallOptions,
    ) => Promise<wire.PaymentEvents>;
    /**
     * Returns all events, oldest first and across rollovers, with no private
     * value. Only an administrator or an auditor may read them.
     */
    events: (
      query?: wire.EventQuery,
      options?: CallOptions,
    ) => Promise<wire.EventPage>;
    paymentPolicy: Read<{ policy: wire.PaymentPolicy }>;
    /**
     * Settles a payment whose outcome is unknown. Only an administrator may do
     * this.
     */
    settlePayment: (
      requestHash: string,
      settlement: PaymentSettlement,
      reason: string,
      options?: CallOptions,
    ) => Promise<{ ok: boolean }>;
    approvals: (
      query?: wire.ApprovalQuery,
      options?: CallOptions,
    ) => Promise<wire.ApprovalPage>;
    /**
     * Returns what a page that stays open needs: approvals without their long
     * arguments, the count and the freeze.
     */
    inbox: (query?: InboxQuery, options?: CallOptions) => Promise<wire.Inbox>;
    /**
     * Returns what surrounds one approval: its session, who may vote, and how
     * it ended.
     */
    review: ById<wire.ApprovalReview>;
    /** Lists calls, newest first. */
    calls: PagedHistory<wire.CallQuery, wire.CallSummary>;
    /**
     * Returns what a check of this call would answer, and what each rule makes
     * of it. It writes nothing.
     */
    explain(
      call: wire.ExplainInput,
      options?: CallOptions,
    ): Promise<wire.Explanation>;
    /**
     * Deletes the private data of a session, or of each one about a subject,
     * and says so on the chain. What is open is closed first. Only an
     * administrator may do this.
     */
    erase(
      target: { sessionId: string } | { subject: string },
      reason: string,
      options?: CallOptions,
    ): Promise<wire.Erased>;
    /** Lists the chains that the store holds whole, each of which can be exported. */
    chains(
      query?: wire.ChainQuery,
      options?: CallOptions,
    ): Promise<wire.ChainList>;
    stats: Read<{ hours: wire.HourlyCount[] }>;
    quotas: Paged<wire.PageQuery, wire.QuotaUsage>;
    /** Returns how often each rule took effect, or would have. */
    ruleCounts: Read<{ rules: wire.RuleCount[] }>;
    /** Lists the 100 fullest totals of each rule, in its current window. */
    ruleTotals: Paged<wire.PageQuery, wire.RuleTotalUsage>;
    budgets: Paged<wire.PageQuery, wire.BudgetUsage>;
    policy: Read<{ policy: wire.Policy }>;
  };
  /** Delivers the waiting records. Rejects with `records_undelivered`, listing any that it could not. */
  flush: Read<void>;
  /**
   * Works like `flush`. From then on governed calls are refused, and nothing is
   * retried in the background.
   */
  close: Read<void>;
}
