// Routes live in the fragment, so the server needs to serve one page only.

import { useEffect, useState } from "preact/hooks";

export type PageName = "approvals" | "approval" | "activity" | "payments" | "session" | "policy" | "verify";

export interface Route {
  page: string;
  params: URLSearchParams;
}

/** Empty parameters are left out. */
export function linkTo(page: PageName, params: Record<string, string> = {}): string {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value !== "")).toString();
  return query ? `#/${page}?${query}` : `#/${page}`;
}

function currentRoute(): Route {
  const [page, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { page: page || "approvals", params: new URLSearchParams(query.join("?")) };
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
