// Lets the store suite open gates on an object's storage, and reach them: /OBJECT/open, /OBJECT/clock, /OBJECT/N/ROUTE.
// /OBJECT/sql runs a statement, and /OBJECT/rollover gives the closed chain of the gate whose N it is sent.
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
    if (target === "sql") return Response.json(this.ctx.storage.sql.exec(await request.json()).toArray());
    if (target === "rollover") {
      let closed;
      const archive = async (bundle) => {
        closed = await new Response(bundle).text();
      };
      await this.#gates[await request.json()].rollover({ archive });
      return new Response(closed);
    }
    url.pathname = `/${route.join("/")}`;
    return this.#gates[target].fetch(new Request(url, request));
  }
}

export default {
  fetch: (request, env) => env.GATES.getByName(new URL(request.url).pathname.split("/")[1]).fetch(request),
};
