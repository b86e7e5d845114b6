/** All of a benchmark's callers share one key. The limit stays on, so that its cost is measured, and is never met. */
export const AMPLE_RATE_LIMIT = {
  requestsPerSecond: 1_000_000,
  bytesPerMinute: 2 ** 40,
};
