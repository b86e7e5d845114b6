/** Serves the console's static files. They need no key: they hold no data. */

import { readdirSync, readFileSync } from "node:fs";
import { extname, join } from "node:path";
import { packageFile } from "../installation.js";
import type { Answer, Handler } from "./handler.js";

const MEDIA_TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self' 'wasm-unsafe-eval'",
  "worker-src 'self'",
  "connect-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join("; ");

const HEADERS = {
  "content-security-policy": CONTENT_SECURITY_POLICY,
  "x-frame-options": "DENY",
  "referrer-policy": "no-referrer",
  "cross-origin-opener-policy": "same-origin",
};

/**
 * All the files are read at start, so no request's path ever reaches the file
 * system.
 */
function filesByPath(): Map<string, Answer> {
  const folder = packageFile("console");
  const files = new Map<string, Answer>();
  for (const name of readdirSync(folder)) {
    const type = MEDIA_TYPES[extname(name)];
    if (!type) continue;
    files.set(name === "index.html" ? "/" : `/console/${name}`, {
      status: 200,
      headers: { ...HEADERS, "content-type": type },
      body: readFileSync(join(folder, name)),
    });
  }
  return files;
}

export function withConsole(next: Handler): Handler {
  const files = filesByPath();
  return (incoming) => {
    const isRead = incoming.method === "GET" || incoming.method === "HEAD";
    return (isRead && files.get(incoming.path)) || next(incoming);
  };
}
