// Compiled, never run: a tool's types survive wrapping, and mistakes are errors.
import {
  type Client,
  createClient,
  createGate,
  GovernanceDeniedError,
  governedTool,
  verifyBundle,
} from "governed-tools";
import {
  type PaymentRequestResponse,
  SBO3LClient,
  sbo3lKeeperHubTool,
} from "governed-tools/sbo3l";

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2
    ? true
    : false;
declare function holds<_Claim extends true>(): void;

const gate = createGate({
  policy: {
    skills: { "pay@1": { riskTier: "high", approval: { minApprovals: 2 } } },
  },
});
const client = createClient({ baseUrl: "http://127.0.0.1:3000", fetch });
createClient({ baseUrl: "http://127.0.0.1:3000", fetch: gate.fetch });
holds<Same<ReturnType<typeof gate.client>, Client>>();

// @ts-expect-error: there is no such tier
createGate({ policy: { skills: { "pay@1": { riskTier: "extreme" } } } });

type Invoice = { id: string; amount: number };

const pay = governedTool(
  client,
  "session",
  "bot",
  "pay@1",
  (invoice: Invoice) => ({ paid: invoice.amount }),
);
holds<Same<Parameters<typeof pay>, [Invoice]>>();
holds<Same<ReturnType<typeof pay>, Promise<{ paid: number }>>>();
// @ts-expect-error: the amount is missing
pay({ id: "A-17" });

const look = governedTool(
  client,
  "session",
  "bot",
  "look@1",
  async (input: { id: string }, attempt: number) => [input.id.repeat(attempt)],
);
holds<Same<Parameters<typeof look>, [{ id: string }, number]>>();
holds<Same<ReturnType<typeof look>, Promise<string[]>>>();

const count = governedTool(
  client,
  "session",
  "bot",
  "count@1",
  async function* (input: { to: number }) {
    yield input.to;
    return "done";
  },
);

// The official SDK's explicit type arguments.
const explicit = governedTool<{ id: string }, number>(
  client,
  "session",
  "bot",
  "look@1",
  ({ id }) => id.length,
);
holds<Same<ReturnType<typeof explicit>, Promise<number>>>();

export async function results() {
  const step = await count({ to: 3 }).next();
  if (step.done) holds<Same<typeof step.value, string>>();
  else holds<Same<typeof step.value, number>>();

  const check = await client.proxy.check("session", {
    agentName: "bot",
    skillRef: "pay@1",
  });
  if (check.allowed) holds<Same<typeof check.checkId, string>>();
  // @ts-expect-error: a denial has no check id
  else check.checkId;

  const verdict = await verifyBundle(gate.exportStream());
  if (!verdict.ok) holds<Same<typeof verdict.reason, string>>();
}

export const reasonOf = (error: unknown): string =>
  error instanceof GovernanceDeniedError ? error.reason : "";

const payments = new SBO3LClient({ endpoint: "http://127.0.0.1:8730", fetch });
holds<
  ReturnType<typeof payments.submit> extends Promise<PaymentRequestResponse>
    ? true
    : false
>();
const paymentTool = sbo3lKeeperHubTool({ client: payments });
holds<Same<ReturnType<typeof paymentTool.func>, Promise<string>>>();
