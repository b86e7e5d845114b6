export { unlessAborted } from "../../common/unless-aborted.js";

/**
 * Resolves to the result of `work`, or to `undefined` if it takes longer than
 * `ms`. The work goes on either way.
 */
export function within<Result>(
  ms: number,
  work: Promise<Result>,
): Promise<Result | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms, undefined);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
