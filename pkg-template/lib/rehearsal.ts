// Tries a policy without enforcing it: on tests, or on the calls that a gate has recorded.
import type {
  Policy,
  PolicyTest,
  PolicyTestReport,
  ReplayReport,
} from "../generated/core.js";
import type { Gate } from "./gate.js";
import { handleOf } from "./gate-http.js";
import {
  type EvidenceSource,
  readAsWanted,
  type VerifyBundleOptions,
} from "./verify.js";
import { core } from "./wasm.js";

/**
 * Runs each test in one session of a fresh gate, on a fake clock. A test that fails is reported; a
 * mistake in the policy or in the tests is thrown, with its `path`.
 */
export function testPolicy(
  policy: Policy,
  tests: PolicyTest[] | { tests: PolicyTest[] },
): PolicyTestReport {
  return core().testPolicy({
    ...(Array.isArray(tests) ? { tests } : tests),
    policy,
  });
}

/**
 * Decides the recorded calls again under `policy`, each at its recorded time, and changes nothing.
 * A bundle is verified as it is read, and a list of them must be one gate's chains, oldest first. Private
 * arguments and contexts are seen in a gate, and in a bundle that was exported with `reveal`.
 */
export async function replayPolicy(
  policy: Policy,
  source: EvidenceSource | EvidenceSource[] | Gate,
  options?: Omit<VerifyBundleOptions, "earlier">,
): Promise<ReplayReport> {
  const gate = handleOf(source);
  if (gate) return core().replayGate({ policy }, gate, options);
  const bundles = Array.isArray(source) ? source : [source];
  return readAsWanted(
    new (core().BundleReplayHandle)({ policy }, bundles.length, options),
    (place) => bundles[place],
    options?.onProgress,
  );
}
