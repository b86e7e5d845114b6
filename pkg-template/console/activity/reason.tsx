// Why a call was denied, in a gate's terms. The chain has a MakerChecker server's wording, which for two
// codes speaks of flows, or names a role by its id.

import type { Client } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { Text } from "../parts/text.js";
import { useLoad } from "../use-load.js";
import { Excerpt } from "./excerpt.js";

const CONFLICTING_ROLE =
  /(?<=conflicts with role )[0-9a-f-]{36}(?= which already acted)/;

/** A role keeps its name, so each is read once. */
const roleNames = new Map<string, Promise<string>>();

function roleName(client: Client, id: string): Promise<string> {
  const name =
    roleNames.get(id) ?? client.roles.get(id).then(({ role }) => role.name);
  roleNames.set(id, name);
  name.catch(() => roleNames.delete(id));
  return name;
}

function Conflict({ reason, roleId }: { reason: string; roleId: string }) {
  const { client } = useAccount();
  const { value: name } = useLoad(() => roleName(client, roleId), [roleId]);
  return (
    <Text
      of={
        name === undefined
          ? reason
          : reason.replace(CONFLICTING_ROLE, () => `"${name}"`)
      }
    />
  );
}

export function Reason({
  code,
  reason = "",
}: {
  code?: string | undefined;
  reason?: string | undefined;
}) {
  if (code === "high_risk_requires_gate") {
    return (
      <>
        The skill is high-risk and has no approval rule. Give it one, and a
        person can approve each call.
      </>
    );
  }
  const roleId = code === "sod_violation" && CONFLICTING_ROLE.exec(reason)?.[0];
  if (roleId) return <Conflict reason={reason} roleId={roleId} />;
  return <Excerpt of={reason} most={1000} />;
}
