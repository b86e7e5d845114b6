// Work that the core waits for, and can call off.

/** `end` always settles the promise, which frees the callbacks that the core put on it. */
export interface Pending<T = void> {
  promise: Promise<T>;
  end(): void;
}
