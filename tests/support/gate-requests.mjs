// Reaching a gate as its callers do: over its HTTP routes, page by page, and many at a time.

/** Posts `body`, which is JSON text, its bytes or a value, with the key of one of the office's users. */
export const post = (gate, user, path, body, headers = {}) =>
  gate.fetch(path, {
    method: "POST",
    headers: {
      authorization: `Bearer key-${user}`,
      "content-type": "application/json",
      ...headers,
    },
    body:
      typeof body === "string" || Buffer.isBuffer(body)
        ? body
        : JSON.stringify(body),
  });

export const get = (gate, user, path) =>
  gate.fetch(path, { headers: { authorization: `Bearer key-${user}` } });

/** The items of each page that `read(cursor)` gives, from the first to the last. */
export async function everyPage(read) {
  const pages = [await read(undefined)];
  while (pages.at(-1).next) pages.push(await read(pages.at(-1).next));
  return pages.map((page) => page.items);
}

/** Starts `call(index)` `count` times before it waits for any. */
export const inParallel = (count, call) =>
  Promise.all(Array.from({ length: count }, (_, index) => call(index)));
