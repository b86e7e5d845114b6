// A gate for each tenant, kept in a Durable Object. Clients use https://YOUR-WORKER/TENANT as their base URL.
import { DurableObject } from "cloudflare:workers";
import { createGate, durableObjectStore } from "governed-tools";

const policy = {
  skills: {
    "refund@1": { approval: { above: { field: "amount", value: 100 } } },
  },
  roles: {
    support: {
      grants: ["refund@1"],
      limits: {
        skills: {
          "refund@1": {
            quotas: [
              { key: "refunds", field: "amount", max: 500, window: "lifetime" },
            ],
          },
        },
      },
    },
  },
  agents: { "support-bot": { role: "support" } },
};

/** The secret TENANTS is JSON: `{ signingKey, users }` for each tenant's name. */
const settingsOf = (env, tenant) =>
  new Map(Object.entries(JSON.parse(env.TENANTS))).get(tenant);

function route(request) {
  const url = new URL(request.url);
  const [, tenant, ...rest] = url.pathname.split("/");
  url.pathname = `/${rest.join("/")}`;
  return { tenant, url };
}

export class TenantGate extends DurableObject {
  #gate;

  fetch(request) {
    const { tenant, url } = route(request);
    // After a restart or an eviction, this verifies and replays the tenant's chain.
    this.#gate ??= createGate({
      ...settingsOf(this.env, tenant),
      policy,
      store: durableObjectStore(this.ctx.storage),
    });
    return this.#gate.fetch(new Request(url, request));
  }
}

export default {
  fetch(request, env) {
    const { tenant } = route(request);
    // Otherwise any caller could make a new object, and its storage, for every name they tried.
    if (!settingsOf(env, tenant))
      return Response.json({ error: "no such tenant" }, { status: 404 });
    return env.GATES.getByName(tenant).fetch(request);
  },
};
