import { useRef, useState } from "preact/hooks";

export interface Action {
  isBusy: boolean;
  /** What the last run threw. */
  error: unknown;
  /** Does nothing while an earlier run is under way, so a double click acts once. */
  run(work: () => Promise<unknown>): Promise<void>;
}

export function useAction(): Action {
  const isRunning = useRef(false);
  const [state, setState] = useState<Omit<Action, "run">>({
    isBusy: false,
    error: undefined,
  });

  async function run(work: () => Promise<unknown>) {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true, error: undefined });
    const error = await work().then(
      () => undefined,
      (thrown: unknown) => thrown,
    );
    isRunning.current = false;
    setState({ isBusy: false, error });
  }

  return { ...state, run };
}
