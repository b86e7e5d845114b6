// One OpenTelemetry span for each governed call, by the GenAI conventions for `execute_tool`.
import type { Ended, Outcome } from "./ending.js";
import { GovernanceDeniedError, GovernedToolsError } from "./errors.js";
import { type AnyGenerator, METHODS } from "./generators.js";

type Attributes = Record<string, string | undefined>;

interface Span {
  setAttributes(attributes: Attributes): unknown;
  setStatus(status: { code: number }): unknown;
  end(): unknown;
}

/** What is used of an OpenTelemetry `Tracer`. */
export interface Tracer {
  startActiveSpan(
    name: string,
    options: { attributes: Attributes },
    run: (span: Span) => unknown,
  ): unknown;
}

/** OpenTelemetry's `SpanStatusCode.ERROR`. */
const ERROR = 2;

/** @internal */
export function checkedTracer(tracer: Tracer | undefined): Tracer | undefined {
  if (tracer == null || typeof tracer.startActiveSpan === "function")
    return tracer;
  const problem =
    "must be an OpenTelemetry Tracer, such as trace.getTracer(name) gives";
  const error = new GovernedToolsError(
    "invalid_option",
    `invalid option at tracer: ${problem}`,
    {
      path: ["tracer"],
    },
  );
  throw Object.assign(error, { problem });
}

/**
 * Returns the error's type and never its message, which may quote an argument.
 */
function typeOf(error: unknown): string {
  if (error instanceof GovernedToolsError) return error.code;
  return error instanceof Error ? error.name : "_OTHER";
}

/**
 * Returns a way to run later work in the async context of this call, which only
 * a promise can carry there.
 */
function keepContext(): (work: () => unknown) => Promise<unknown> {
  const waiting: (() => void)[] = [];
  let wake: () => void;
  const listen = (): unknown =>
    new Promise<void>((resolve) => {
      wake = resolve;
    }).then(() => {
      listen();
      for (const run of waiting.splice(0)) run();
    });
  listen();
  return (work) =>
    new Promise((resolve) => {
      waiting.push(() => resolve((async () => work())()));
      wake();
    });
}

/** @internal */
export class CallSpan {
  private isAllowed = false;
  private isStreaming = false;
  private toolError: unknown;

  constructor(private readonly span: Span) {}

  allowed(checkId: string | undefined, approvalId: string | undefined): void {
    this.isAllowed = true;
    this.set({
      "governed_tools.decision": "allowed",
      "governed_tools.check.id": checkId,
      "governed_tools.approval.id": approvalId,
    });
  }

  /** The span then lasts until the generator is recorded. An async generator's steps run inside it, whoever asks for them. */
  follow(generator: AnyGenerator): void {
    this.isStreaming = true;
    if (!(Symbol.asyncIterator in generator)) return;
    const inContext = keepContext();
    for (const method of METHODS) {
      const advance = generator[method].bind(generator);
      const value = (sent?: unknown) => inContext(() => advance(sent));
      Object.defineProperty(generator, method, {
        value,
        configurable: true,
        writable: true,
      });
    }
  }

  toolEnded(ended: Ended): void {
    if (!ended.ok) this.toolError = ended.error;
  }

  /** It failed if its record says so, since an adapter's tool may return its error. */
  recorded({ failure }: Outcome): void {
    if (failure !== undefined) this.fail(this.toolError);
    if (this.isStreaming) this.quietly(() => this.span.end());
  }

  threw(error: unknown): void {
    // A denial that an allowed tool throws is of some other call.
    if (this.isAllowed) return;
    if (!(error instanceof GovernanceDeniedError)) {
      this.fail(error);
      return;
    }
    const isAsked = error.code === "approval_required";
    this.set({
      "governed_tools.decision": isAsked ? "asked" : "denied",
      "governed_tools.code": error.code,
      "governed_tools.rule.id": error.ruleId,
      "governed_tools.approval.id": error.approvalId,
    });
    if (!isAsked) this.fail(error, error.code);
  }

  returned(): void {
    if (!this.isStreaming) this.quietly(() => this.span.end());
  }

  private fail(error: unknown, type?: string): void {
    this.quietly(() => {
      this.span.setAttributes({ "error.type": type ?? typeOf(error) });
      this.span.setStatus({ code: ERROR });
    });
  }

  private set(attributes: Attributes): void {
    this.quietly(() => this.span.setAttributes(attributes));
  }

  /** A span that fails must not cost a call its record or its result. */
  private quietly(work: () => unknown): void {
    try {
      work();
    } catch {}
  }
}

/** @internal Runs one governed call in a span, which is the parent of the spans that its tool starts. */
export function inSpan(
  tracer: Tracer,
  context: { sessionId: string; agentName: string; skillRef: string },
  call: (span: CallSpan) => Promise<unknown>,
): unknown {
  const name = context.skillRef.replace(/@\d+$/, "");
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": name,
    "gen_ai.tool.type": "function",
    "gen_ai.agent.name": context.agentName,
    "governed_tools.skill": context.skillRef,
    "governed_tools.session.id": context.sessionId,
  };
  return tracer.startActiveSpan(
    `execute_tool ${name}`,
    { attributes },
    async (started) => {
      const span = new CallSpan(started);
      try {
        return await call(span);
      } catch (error) {
        span.threw(error);
        throw error;
      } finally {
        span.returned();
      }
    },
  );
}
