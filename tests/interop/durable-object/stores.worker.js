// Lets the store suite open gates on an object's storage, and reach them: /OBJECT/open, /OBJECT/clock, /OBJECT/N/ROUTE.
import { DurableObject } from "cloudflare:workers";
import { createGate, durableObjectStore } from "governed-tools";

export class TenantGate extends DurableObject {
  #gates = [];
  #now = 0;

  async fetch(request) {
    const url = new URL(request.url);
    const [, , target, ...route] = url.pathname.split("/");
    if (target === "clock") {
      this.#now = await request.json();
      return Response.json(null);
    }
    if (target === "open") {
      const options = { ...(await request.json()), store: durableObjectStore(this.ctx.storage) };
      return Response.json(this.#gates.push(createGate({ ...options, now: () => this.#now })) - 1);
    }
    url.pathname = `/${route.join("/")}`;
    return this.#gates[target].fetch(new Request(url, request));
  }
}

export default {
  fetch: (request, env) => env.GATES.getByName(new URL(request.url).pathname.split("/")[1]).fetch(request),
};
