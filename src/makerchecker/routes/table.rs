//! The one table of routes. The client's calls, the gate's router and the OpenAPI document follow from it.

/// Hands the table to the macro `$reader`, which takes the columns that it needs. The others stay mere
/// tokens, so the client is built without the gate that the handlers name.
///
/// The rows are grouped by their OpenAPI tag, and the busiest come first. A row has:
///
/// - its summary, its name, its method, and its path, in which `:` stands for an id;
/// - the type of its body, or of its query if it is a GET. With `Strict`, only a gate has the route, and a
///   name that the type lacks is refused before anything is sent. With `Loose` the client sends what it is given;
/// - what a client does when the answer is lost, as an `OnLoss`;
/// - what serves it in a gate, as a `Handler`;
/// - the rest of its description, as a TypeScript type over the wire types, which `scripts/build/openapi.mjs`
///   reads. Each answer is under its status, and a `string` is plain text. The `operationId` is the row's name
///   and the path's id is called `id`, unless `operationId` and `pathId` say otherwise. A route needs a key
///   unless it is `public`. A row with no answer is left out of the document.
macro_rules! route_table {
    ($reader:ident) => {
        $reader! {
            sessions {
                /// Check a call. A denial is a 200 too, so run the tool only if `allowed` is true
                Check = Post "/api/proxy/sessions/:/check", Loose(CheckInput), GiveUp, Api(proxy::check),
                    { headers: CheckHeaders, 200: ProxyCheckResult };
                /// Record the output or the error of an allowed call
                Record = Post "/api/proxy/sessions/:/record", Loose(ProxyRecordInput), GiveUp, Api(proxy::record),
                    { 200: Ok };
                /// Open a session
                OpenSession = Post "/api/proxy/sessions", Loose(OpenProxySessionInput), GiveUp, Api(proxy::open),
                    { 201: OpenedSession };
                /// Give back the grant of a check whose tool never ran
                Release = Post "/api/proxy/sessions/:/release", Strict(ClaimInput), Repeat, Api(proxy::release),
                    { 200: Ok };
                /// Say that an allowed call has stopped to wait, and will be checked again
                Pause = Post "/api/proxy/sessions/:/pause", Strict(ClaimInput), Repeat, Api(proxy::pause),
                    { 200: Ok };
                /// Close a session
                CloseSession = Post "/api/proxy/sessions/:/close", Loose(),
                    RepeatThenRead(Route::GetSession, "session"), Api(proxy::close),
                    { 200: { session: ProxySession } };
                /// Read a whole session
                GetSession = Get "/api/proxy/sessions/:", Loose(SessionDetailQuery), Repeat, Api(proxy::detail),
                    { 200: ProxySessionDetail | { recorded: boolean } };
                /// List sessions
                GateSessions = Get "/api/gate/sessions", Loose(SessionQuery), Repeat, Api(reads::sessions),
                    { operationId: "listSessions", 200: HistoryPage<SessionSummary> };
                /// Read a session's events in pages
                GateSessionEvents = Get "/api/gate/sessions/:/events", Loose(SessionEventQuery), Repeat,
                    Api(reads::session_events),
                    { operationId: "listSessionEvents", 200: SessionEvents };
                /// List calls, newest first
                GateCalls = Get "/api/gate/calls", Strict(CallQuery), Repeat, Api(reads::calls),
                    { operationId: "listCalls", 200: HistoryPage<CallSummary> };
                /// Tell what a check would answer, and write nothing
                GateExplain = Post "/api/gate/explain", Strict(ExplainInput), Repeat, Api(proxy::explain),
                    { operationId: "explain", 200: Explanation };
                /// Close a session, or each one about a subject, and erase its private data
                GateErase = Post "/api/gate/erase", Strict(EraseBody), Repeat, Api(proxy::erase),
                    { operationId: "eraseSession", 200: Erased };
            }
            approvals {
                /// List approvals in pages
                GateApprovals = Get "/api/gate/approvals", Strict(ApprovalQuery), Repeat, Api(reads::approvals),
                    { operationId: "listApprovals", 200: ApprovalPage };
                /// List the oldest pending approvals
                ListApprovals = Get "/api/approvals", Loose(), Repeat, Api(approvals::inbox),
                    { operationId: "listPendingApprovals", 200: { approvals: Approval[] } };
                /// Read an approval
                GetApproval = Get "/api/approvals/:", Loose(), Repeat, Api(approvals::get),
                    { 200: { approval: Approval } };
                /// Read an approval, by a path that only a gate has
                GateApproval = Get "/api/gate/approvals/:", Strict(), Repeat, Api(approvals::get),
                    { operationId: "getGateApproval", 200: { approval: Approval } };
                /// Read what surrounds an approval: its session, who may vote, and how it ended
                GateReview = Get "/api/gate/approvals/:/review", Strict(), Repeat, Api(approvals::review),
                    { operationId: "reviewApproval", 200: ApprovalReview };
                /// Read approvals without their long arguments, with the count and the freeze
                GateInbox = Get "/api/gate/inbox", Strict(GetInboxQuery), Repeat, Api(reads::inbox),
                    { operationId: "getInbox", 200: Inbox };
                /// Vote on an approval
                DecideApproval = Post "/api/approvals/:/decision", Loose(DecideApprovalBody), RepeatUnlessConflict,
                    Api(approvals::decide),
                    { 200: Ok };
                /// End a request that is pending, or approved and unused
                GateWithdrawApproval = Post "/api/gate/approvals/:/withdraw", Strict(WithdrawApprovalBody),
                    RepeatUnlessConflict, Api(approvals::withdraw),
                    { operationId: "withdrawApproval", 200: Ok };
            }
            payments {
                /// Ask for a payment. A denial is a 200 too, so read `decision`
                SubmitPayment = Post "/v1/payment-requests", Loose(PaymentRequest), GiveUp, Payment,
                    {
                        headers: PaymentHeaders, 200: PaymentRequestResponse, answerHeaders: PaymentAnswerHeaders,
                        default: PaymentProblem | string
                    };
                /// List payments
                GatePayments = Get "/api/gate/payments", Loose(PaymentQuery), Repeat, Api(payments::list),
                    { operationId: "listPayments", 200: HistoryPage<PaymentSummary> };
                /// Read a payment with its decisions, its approvals and its attempts
                GatePaymentEvents = Get "/api/gate/payments/:/events", Strict(PageQuery), Repeat, Api(payments::events),
                    { operationId: "listPaymentEvents", pathId: "requestHash", 200: PaymentEvents };
                /// End a payment's unknown outcome. Give either `executionRef` or `executed`
                GateSettlePayment = Post "/api/gate/payments/:/settle", Strict(SettlePaymentBody), RepeatUnlessConflict,
                    Api(payments::settle),
                    { operationId: "settlePayment", pathId: "requestHash", 200: Ok };
                /// Read the payment policy
                GatePaymentPolicy = Get "/api/gate/payment-policy", Strict(), Repeat, Api(payments::policy),
                    { operationId: "getPaymentPolicy", 200: { policy: PaymentPolicy } };
                /// List what is spent of each budget
                GateBudgets = Get "/api/gate/budgets", Loose(PageQuery), Repeat, Api(payments::budgets),
                    { operationId: "listBudgets", 200: Page<BudgetUsage> };
            }
            policy {
                /// Read the policy in force
                GatePolicy = Get "/api/gate/policy", Loose(), Repeat, Api(registry_reads::policy),
                    { operationId: "getPolicy", 200: { policy: Policy } };
                /// Bring the gate in line with a policy
                GateApplyPolicy = Post "/api/gate/policy", Loose(ApplyPolicyBody), GiveUp, Api(registry::apply_policy),
                    { operationId: "applyPolicy", 200: { changes: PolicyChange[] } };
                /// List skills
                ListSkills = Get "/api/skills", Loose(), Repeat, Api(registry_reads::skills),
                    { 200: { skills: Skill[] } };
                /// Read a skill
                GetSkill = Get "/api/skills/:", Loose(), Repeat, Api(registry_reads::skill),
                    { 200: SkillDetail };
                /// Publish a skill
                PublishSkill = Post "/api/skills", Loose(PublishSkillInput), RepeatUnlessConflict,
                    Api(registry::publish_skill),
                    { 201: { skill: Skill } };
                /// Deprecate a skill
                DeprecateSkill = Post "/api/skills/:/deprecate", Loose(), RepeatThenRead(Route::GetSkill, "skill"),
                    Api(registry::deprecate_skill),
                    { 200: { skill: Omit<Skill, "description" | "input_schema" | "output_schema" | "implementation"> } };
                /// Refused in the server's words, since a skill never changes
                EditSkill = Patch "/api/skills/:", Loose(), GiveUp, Api(registry::edit_skill), {};
                /// List roles
                ListRoles = Get "/api/roles", Loose(), Repeat, Api(registry_reads::roles),
                    { 200: { roles: Role[] } };
                /// Read a role
                GetRole = Get "/api/roles/:", Loose(), Repeat, Api(registry_reads::role),
                    { 200: RoleDetail };
                /// Create a role
                CreateRole = Post "/api/roles", Loose(CreateRoleBody), RepeatUnlessConflict, Api(registry::create_role),
                    { 201: { role: Role } };
                /// Refused in the server's words, since a role is kept for ever
                DeleteRole = Delete "/api/roles/:", Loose(), GiveUp, Api(registry::delete_role), {};
                /// List agents
                ListAgents = Get "/api/agents", Loose(), Repeat, Api(registry_reads::agents),
                    { 200: { agents: Agent[] } };
                /// Read an agent
                GetAgent = Get "/api/agents/:", Loose(), Repeat, Api(registry_reads::agent),
                    { 200: AgentDetail };
                /// Create an agent
                CreateAgent = Post "/api/agents", Loose(CreateAgentInput), RepeatUnlessConflict,
                    Api(registry::create_agent),
                    { 201: { agent: Agent } };
                /// Change an agent
                UpdateAgent = Patch "/api/agents/:", Loose(UpdateAgentInput), GiveUp, Api(registry::update_agent),
                    { 200: { agent: Agent } };
                /// Suspend, retire or restore an agent
                SetAgentStatus = Post "/api/agents/:/status", Loose(SetAgentStatusBody), Repeat,
                    Api(registry::set_agent_status),
                    { 200: { agent: Agent } };
                /// Grant a skill to a role
                CreateGrant = Post "/api/grants", Loose(CreateGrantInput), RepeatUnlessConflict,
                    Api(registry::create_grant),
                    { 201: { grant: Grant } };
                /// Revoke a grant
                RevokeGrant = Post "/api/grants/:/revoke", Loose(), RepeatThenEcho("grant"), Api(registry::revoke_grant),
                    { 200: { grant: Grant } };
                /// Forbid two roles to act in one session
                CreateConstraint = Post "/api/sod-constraints", Loose(CreateSodConstraintInput), GiveUp,
                    Api(registry::create_constraint),
                    { operationId: "createConflict", 201: { sodConstraint: SodConstraint } };
                /// Lift a conflict between two roles
                RevokeConstraint = Post "/api/sod-constraints/:/revoke", Loose(), RepeatThenEcho("sodConstraint"),
                    Api(registry::revoke_constraint),
                    { operationId: "revokeConflict", 200: { sodConstraint: Omit<SodConstraint, "scope"> } };
            }
            users {
                /// Tell whose key this is
                GateMe = Get "/api/gate/me", Loose(), Repeat, Api(reads::me),
                    { operationId: "getMe", 200: GateIdentity };
                /// List users
                GateUsers = Get "/api/gate/users", Strict(), Repeat, Api(people::list),
                    { operationId: "listUsers", 200: { users: UserSummary[] } };
                /// Create a user, with a first key that is never shown again
                GateCreateUser = Post "/api/gate/users", Strict(NewUser), RepeatUnlessConflict, Api(people::create),
                    { operationId: "createUser", 201: { user: UserSummary } & IssuedKey };
                /// Change a user's rights
                GateUpdateUser = Post "/api/gate/users/update", Strict(UpdateUserBody), GiveUp, Api(people::update),
                    { operationId: "updateUser", 200: { user: UserSummary } };
                /// Remove a user
                GateRemoveUser = Post "/api/gate/users/remove", Strict(Email), GiveUp, Api(people::remove),
                    { operationId: "removeUser", 200: Ok };
                /// Issue a further key to a user
                GateIssueKey = Post "/api/gate/users/issue-key", Strict(IssueKeyBody), GiveUp, Api(people::issue_key),
                    { operationId: "issueKey", 201: IssuedKey };
                /// Revoke a key
                GateRevokeKey = Post "/api/gate/users/revoke-key", Strict(RevokeKeyBody), GiveUp,
                    Api(people::revoke_key),
                    { operationId: "revokeKey", 200: Ok };
            }
            audit {
                /// Verify the whole chain
                VerifyAudit = Get "/api/audit/verify", Loose(), Repeat, Api(reads::verify),
                    { operationId: "verifyChain", 200: AuditVerifyResult };
                /// List all events, oldest first
                GateEvents = Get "/api/gate/events", Strict(EventQuery), Repeat, Api(feed::events),
                    { operationId: "listEvents", 200: EventPage };
                /// Export the signed chain as a bundle
                ExportBundle = Get "/api/gate/export", Strict(ExportQuery), Repeat, Export,
                    { 200: { manifest: Record<string, unknown>, events: Record<string, unknown>[],
                        revealed?: { seq: string, sha256: string, row: string }[] } };
                /// List the chains that can be exported
                GateChains = Get "/api/gate/chains", Strict(ChainQuery), Repeat, Api(super::export::chains),
                    { operationId: "listChains", 200: ChainList };
                /// Read each role's agents, grants and conflicts
                AccessReview = Get "/api/reports/access-review", Loose(), Repeat, Api(registry_reads::access_review),
                    { operationId: "getAccessReview", 200: AccessReview };
                /// Count the last day's decisions by the hour
                GateStats = Get "/api/gate/stats", Loose(), Repeat, Api(reads::stats),
                    { operationId: "getStats", 200: { hours: HourlyCount[] } };
                /// List what is used of each quota
                GateQuotas = Get "/api/gate/quotas", Loose(PageQuery), Repeat, Api(reads::quotas),
                    { operationId: "listQuotas", 200: Page<QuotaUsage> };
                /// Count how often each rule took effect
                GateRuleCounts = Get "/api/gate/rule-counts", Strict(), Repeat, Api(reads::rule_counts),
                    { operationId: "listRuleCounts", 200: { rules: RuleCount[] } };
                /// List the fullest totals of each rule
                GateRuleTotals = Get "/api/gate/rule-totals", Strict(PageQuery), Repeat, Api(reads::rule_totals),
                    { operationId: "listRuleTotals", 200: Page<RuleTotalUsage> };
            }
            operations {
                /// Tell whether the gate is frozen
                GateStatus = Get "/api/gate/status", Strict(), Repeat, Api(people::status),
                    { operationId: "getStatus", 200: GateStatus };
                /// Deny all calls and payments
                GateFreeze = Post "/api/gate/freeze", Strict(Reason), Repeat, Api(people::freeze),
                    { operationId: "freeze", 200: GateStatus };
                /// End the freeze
                GateUnfreeze = Post "/api/gate/unfreeze", Strict(Reason), GiveUp, Api(people::unfreeze),
                    { operationId: "unfreeze", 200: GateStatus };
                /// Read the metrics, in Prometheus' text format
                Metrics = Get "/metrics", Loose(), Repeat, Metrics,
                    { operationId: "getMetrics", 200: string, default: Refusal };
                /// Read this document
                OpenApi = Get "/api/openapi.json", Loose(), Repeat, Api(reads::openapi),
                    { operationId: "getOpenApi", 200: Record<string, unknown> };
                /// Tell whether the process answers
                Health = Get "/healthz", Loose(), Repeat, Health,
                    { operationId: "getHealth", public: true, 200: Health };
                /// Tell whether the store answers
                Ready = Get "/readyz", Loose(), Repeat, Readiness,
                    { operationId: "getReadiness", public: true, 200: Health, 503: { status: "db_unreachable" } };
                /// Tell whether the process answers, as the SBO3L daemon does
                GetPaymentHealth = Get "/v1/health", Loose(), Repeat, PaymentHealth,
                    { public: true, 200: string };
                /// Count the payment decisions, as the SBO3L daemon does
                GetPaymentStatus = Get "/v1/healthz", Loose(), Repeat, PaymentStatus,
                    {
                        public: true,
                        200: {
                            status: "ok", version: string, audit_chain_head: string | null,
                            audit_chain_length: number, uptime_seconds: number
                        },
                        503: { status: "unhealthy" }
                    };
            }
            server {
                /// Start a run of a flow
                TriggerFlow = Post "/api/flows/:/runs", Loose(), GiveUp, ServerOnly, {};
                /// Publish a flow
                PublishFlow = Post "/api/flows", Loose(), GiveUp, ServerOnly, {};
                /// List flows
                ListFlows = Get "/api/flows", Loose(), Repeat, ServerOnly, {};
                /// Read a flow
                GetFlow = Get "/api/flows/:", Loose(), Repeat, ServerOnly, {};
                /// List runs
                ListRuns = Get "/api/runs", Loose(), Repeat, ServerOnly, {};
                /// Read a run
                GetRun = Get "/api/runs/:", Loose(), Repeat, ServerOnly, {};
                /// Create a trigger
                CreateTrigger = Post "/api/triggers", Loose(), GiveUp, ServerOnly, {};
                /// Switch a trigger on or off
                UpdateTrigger = Patch "/api/triggers/:", Loose(), GiveUp, ServerOnly, {};
                /// List triggers
                ListTriggers = Get "/api/triggers", Loose(), Repeat, ServerOnly, {};
                /// Create a webhook endpoint
                CreateWebhookEndpoint = Post "/api/webhook-endpoints", Loose(), GiveUp, ServerOnly, {};
                /// List webhook endpoints
                ListWebhookEndpoints = Get "/api/webhook-endpoints", Loose(), Repeat, ServerOnly, {};
            }
        }
    };
}

pub(crate) use route_table;
