/** One HTTP request to a server, through its redirects. It uses `node:http`, since `fetch` ends a call that is silent for five minutes. */

import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { codeOf, describe } from "../failure.js";
import { OWN_INFO } from "./peer.js";

const MAX_REDIRECTS = 5;
const USER_AGENT = `${OWN_INFO.name}/${OWN_INFO.version}`;

export interface Address {
  url: string;
  /**
   * The config's headers, with their names in lower case. They are credentials.
   */
  headers: Record<string, string>;
}

export interface HttpRequest {
  method: "GET" | "POST" | "DELETE";
  headers: Record<string, string>;
  signal: AbortSignal;
  body?: string | undefined;
}

/** Nothing listens at the address, so nothing was sent. */
export class ServerDown extends Error {}

/** The server has sent the request on to where it may not go. */
export class RedirectRefused extends Error {}

function requestOnce(
  url: URL,
  { method, headers, signal, body }: HttpRequest,
): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = (url.protocol === "https:" ? httpsRequest : httpRequest)(
      url,
      { method, headers },
      resolve,
    );
    const abort = () => request.destroy();
    signal.addEventListener("abort", abort);
    request.once("close", () => signal.removeEventListener("abort", abort));
    let hasSent = false;
    request.once("finish", () => {
      hasSent = true;
    });
    request.on("error", (error) => {
      if (codeOf(error) === "ECONNREFUSED")
        return reject(new ServerDown("the MCP server refuses connections"));
      const doubt = hasSent ? ", and the server may have done the work" : "";
      reject(
        new Error(
          `the connection failed (${codeOf(error) ?? describe(error)})${doubt}`,
        ),
      );
    });
    request.end(body);
  });
}

/** Returns where the same request is to be made again, if anywhere. */
function redirectOf(
  { statusCode = 0, headers: { location } }: IncomingMessage,
  from: URL,
  method: string,
) {
  if (
    ![301, 302, 303, 307, 308].includes(statusCode) ||
    !location ||
    !URL.canParse(location, from.href)
  )
    return undefined;
  const to = new URL(location, from);
  // A server behind a proxy that ends TLS takes itself for one that speaks plain HTTP.
  if (
    from.protocol === "https:" &&
    to.protocol === "http:" &&
    to.host === from.host
  )
    to.protocol = "https:";
  // 302 and 303 may follow work that is done, and a call must not run twice.
  const onlyMendsSlash =
    to.pathname !== from.pathname && withoutSlash(to) === withoutSlash(from);
  const wasTurnedAway =
    statusCode === 302 ? onlyMendsSlash : statusCode !== 303;
  return method === "GET" || wasTurnedAway ? to : undefined;
}

const withoutSlash = ({ pathname }: URL) => pathname.replace(/\/$/, "");

/** Follows redirects only within the configured origin, so that neither a credential nor a call goes to another. */
export async function requestFrom(
  address: Address,
  request: HttpRequest,
): Promise<IncomingMessage> {
  const headers = {
    "user-agent": USER_AGENT,
    ...address.headers,
    ...request.headers,
  };
  let url = new URL(address.url);
  for (let redirects = 0; ; redirects++) {
    const response = await requestOnce(url, { ...request, headers });
    const next = redirectOf(response, url, request.method);
    if (!next) return response;
    response.destroy();
    const answered = `the MCP server answered with status ${response.statusCode}`;
    if (next.origin !== url.origin || next.username || next.password)
      throw new RedirectRefused(
        `${answered} and a redirect to ${next.origin}; if that is right, change its url`,
      );
    if (redirects === MAX_REDIRECTS)
      throw new RedirectRefused(
        `${answered}, after ${MAX_REDIRECTS} redirects`,
      );
    url = next;
  }
}
