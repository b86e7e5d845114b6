// A client whose `fetch` is a small stand-in for the proxy routes, with faults on demand.
import { createClient, governedTool } from "governed-tools";

export const MIB = 2 ** 20;

export const never = () => new Promise(() => {});
export const status = (code, headers) => () =>
  Response.json({ error: "stub" }, { status: code, headers });
export const answer = (text) => () => new Response(text);

/** The request never arrives. */
export const unreachable = () => Promise.reject(new TypeError("fetch failed"));

/** The request takes effect, and its answer is lost. */
export const lostAnswer = (serve) => {
  serve();
  return unreachable();
};

/** Uses the faults in turn, and then serves as usual. */
export function inTurn(...faults) {
  return (serve, request) =>
    (faults.shift() ?? ((next) => next()))(serve, request);
}

/** `faults.check`, `.record`, `.session`, `.close` and `.approval` may each be `(serve, request) => Response`. */
export function stubServer({ faults = {}, ...options } = {}) {
  const server = {
    faults,
    requests: [],
    checks: [],
    records: [],
    recordErrors: [],
  };
  const routes = {
    check: (body) => ({
      allowed: true,
      checkId: `check-${server.checks.push(body)}`,
    }),
    record: (body) => ({ ok: server.records.push(body) > 0 }),
    close: () => ({ session: { status: "closed" } }),
    session: () => ({
      session: { status: "open" },
      auditEvents: server.records.map((payload) => ({
        event_type: "proxy.result.recorded",
        payload,
      })),
    }),
    approval: () => ({ approval: { status: "pending" } }),
  };
  const fetch = async (url, init) => {
    const route =
      /\/(check|record|close)$/.exec(url)?.[1] ??
      (/approvals/.test(url) ? "approval" : "session");
    const request = { route, url, init };
    server.requests.push(request);
    const serve = () =>
      Response.json(routes[route](init.body && JSON.parse(init.body)));
    return faults[route] ? faults[route](serve, request) : serve();
  };
  const onRecordError = (error) => server.recordErrors.push(error);
  const client = createClient({
    baseUrl: "http://stub.test",
    fetch,
    onRecordError,
    ...options,
  });
  return Object.assign(server, {
    client,
    tool: (fn, toolOptions) =>
      governedTool(client, "s1", "bot", "act@1", fn, toolOptions),
    routesSeen: () => server.requests.map(({ route }) => route),
  });
}

/** An object that is `levels` deep, itself included. */
export function nested(levels) {
  let value = {};
  for (let level = 1; level < levels; level++) value = { a: value };
  return value;
}

/** Lets everything run that is not waiting for a timer. */
export async function settled() {
  for (let turn = 0; turn < 3; turn++) await new Promise(setImmediate);
}

/** Replaces the timers and the clock for this test. `advance(ms)` lets that much time pass. */
export function fakeTime(t) {
  t.mock.timers.enable({ apis: ["setTimeout", "Date"] });
  return async (ms, stepMs = 50) => {
    for (let left = ms; left > 0; left -= stepMs) {
      await settled();
      t.mock.timers.tick(Math.min(left, stepMs));
    }
    await settled();
  };
}

/** Follows a promise, so that a test can ask whether it has settled yet. */
export function tracked(promise) {
  const state = { done: false };
  promise.then(
    (value) => Object.assign(state, { done: true, value }),
    (error) => Object.assign(state, { done: true, error }),
  );
  return state;
}
