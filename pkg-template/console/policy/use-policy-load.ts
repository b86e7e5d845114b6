import { useEffect, useRef } from "preact/hooks";
import { usePulse } from "../pulse.js";
import { type Load, useLoad } from "../use-load.js";

/** Reads again when the policy has changed. What is shown stays until the answer is in. */
export function usePolicyLoad<T>(
  read: (options: { signal: AbortSignal }) => Promise<T>,
): Load<T> {
  const load = useLoad(read, []);
  const revision = usePulse()?.policyRevision;
  const seen = useRef(revision);
  useEffect(() => {
    if (revision !== seen.current) load.reload();
    seen.current = revision;
  }, [revision]);
  return load;
}
