// Which requests the Approvals page lists. It is all in the address, so a view can be shared or reloaded.

import type { ApprovalStatus } from "../../lib/index.js";
import { linkTo } from "../route.js";

export const LISTS: Record<ApprovalStatus | "all", string> = {
  pending: "Waiting",
  all: "History",
  approved: "Approved, not used",
  used: "Approved and used",
  rejected: "Rejected",
  withdrawn: "Withdrawn",
  expired: "Ended unused",
};

export interface View {
  list: keyof typeof LISTS;
  text: string;
  agent: string;
  skill: string;
  /** The cursors that led to this page of the list. */
  trail: string[];
}

export function viewOf(params: URLSearchParams): View {
  const param = (name: string) => params.get(name) ?? "";
  return {
    list: Object.hasOwn(LISTS, param("list"))
      ? (param("list") as View["list"])
      : "pending",
    text: param("text"),
    agent: param("agent"),
    skill: param("skill"),
    trail: param("after").match(/\d{1,15}/g) ?? [],
  };
}

/** Whatever else a link holds where an id belongs leads to no request, and is not sent to the gate. */
export const isId = (text: string): boolean => /^[\da-f-]{36}$/.test(text);

/** With an `id`, that request is open beside the list. */
export function linkToView({ list, trail, ...filters }: View, id = ""): string {
  return linkTo("approvals", {
    id,
    list: list === "pending" ? "" : list,
    ...filters,
    after: trail.join("-"),
  });
}
