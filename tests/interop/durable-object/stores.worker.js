// Lets the store suite open gates on an object's storage, and reach them: /OBJECT/open, /OBJECT/clock, /OBJECT/N/ROUTE.
// /OBJECT/sql runs a statement, and /OBJECT/rollover prunes and gives the closed chain of the gate whose N it is sent.
// /OBJECT/load fills its storage, and /OBJECT/open-until opens a gate whose storage fails from some transaction on.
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
      const options = {
        ...(await request.json()),
        store: durableObjectStore(this.ctx.storage),
      };
      return Response.json(
        this.#gates.push(createGate({ ...options, now: () => this.#now })) - 1,
      );
    }
    if (target === "load")
      return Response.json(this.#load(await request.json()));
    if (target === "open-until")
      return Response.json(this.#openUntil(await request.json()));
    if (target === "sql")
      return Response.json(
        this.ctx.storage.sql.exec(await request.json()).toArray(),
      );
    if (target === "rollover") {
      let closed;
      const archive = async (bundle) => {
        closed = await new Response(bundle).text();
      };
      const gate = this.#gates[await request.json()];
      await gate.rollover({ archive });
      await gate.prune({ before: "9999-01-01T00:00:00Z" });
      return new Response(closed);
    }
    url.pathname = `/${route.join("/")}`;
    return this.#gates[target].fetch(new Request(url, request));
  }

  #load({ schema, tables }) {
    const { sql } = this.ctx.storage;
    for (const statement of schema) sql.exec(statement);
    for (const [table, rows] of Object.entries(tables)) {
      for (const values of rows.map(Object.values)) {
        sql.exec(
          `INSERT INTO ${table} VALUES (${values.map(() => "?")})`,
          ...values,
        );
      }
    }
    return null;
  }

  /** Gives whether the gate was cut off before it had opened. */
  #openUntil({ options, transactions }) {
    const { storage } = this.ctx;
    let left = transactions;
    const transactionSync = (work) =>
      storage.transactionSync(() => {
        work();
        if (--left <= 0) throw new Error("cut off");
      });
    try {
      const store = durableObjectStore({ sql: storage.sql, transactionSync });
      createGate({ ...options, store, now: () => this.#now }).close();
      return false;
    } catch (error) {
      if (left > 0) throw error;
      return true;
    }
  }
}

export default {
  fetch: (request, env) =>
    env.GATES.getByName(new URL(request.url).pathname.split("/")[1]).fetch(
      request,
    ),
};
