// Routes live in the fragment, so the server needs to serve one page only.

import { useEffect, useState } from "preact/hooks";

export type PageName =
  | "approvals"
  | "admin"
  | "activity"
  | "sessions"
  | "payments"
  | "usage"
  | "events"
  | "payment"
  | "session"
  | "policy"
  | "verify";

export interface Route {
  page: string;
  params: URLSearchParams;
}

/** A link that is copied from a sentence may end in its punctuation, so only the leading name or id is read. */
const NAME = /^[\w-]*/;
const UUID = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}(?!\w)/;

/** Empty parameters are left out. A request's `id` goes in the path: `#/approvals/ID`. */
export function linkTo(
  page: PageName,
  params: Record<string, string> = {},
): string {
  const query = new URLSearchParams(
    Object.entries(params).filter(([, value]) => value !== ""),
  );
  const path =
    page === "approvals" && params.id ? `${page}/${params.id}` : page;
  if (page === "approvals") query.delete("id");
  return query.size > 0 ? `#/${path}?${query}` : `#/${path}`;
}

function currentRoute(): Route {
  const [path = "", ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [name = "", idInPath] = path.split("/");
  const page = NAME.exec(name)?.[0];
  const params = new URLSearchParams(query.join("?"));
  const id = idInPath || params.get("id");
  if (id) params.set("id", UUID.exec(id)?.[0] ?? id);
  return { page: page || "approvals", params };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = () => setRoute(currentRoute());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
