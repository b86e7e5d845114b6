// Who is signed in. The key stays in this tab's sessionStorage and travels only in a header.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import {
  type CallOptions,
  type Client,
  createClient,
  type GateIdentity,
} from "../lib/index.js";

const STORAGE_NAME = "governed-tools.key";

/** The folder of the page, so that a reverse proxy may mount the gate under a path. */
const baseUrl = new URL(".", location.href).href;

export interface Account {
  client: Client;
  user: GateIdentity;
  /** Calls the export route, whose answer is a file. */
  fetchBundle(query: Record<string, string>): Promise<Response>;
}

export const readsAll = ({ admin, auditor }: GateIdentity): boolean =>
  admin || auditor === true;

/** The gate leaves the rules out of the policy for any other key. */
export const readsRules = (user: GateIdentity): boolean =>
  readsAll(user) || (user.approver && user.agents === null);

export const storedKey = (): string | null =>
  sessionStorage.getItem(STORAGE_NAME);
export const forgetKey = (): void => sessionStorage.removeItem(STORAGE_NAME);

export async function signIn(
  apiKey: string,
  options?: CallOptions,
): Promise<Account> {
  // There are no retries, because a person is watching and every failure offers
  // to try again.
  const client = createClient({ baseUrl, apiKey, retries: 0 });
  const user = await client.gate.me(options);
  sessionStorage.setItem(STORAGE_NAME, apiKey);
  const headers = { authorization: `Bearer ${apiKey}` };
  const fetchBundle = (query: Record<string, string>) =>
    fetch(`${baseUrl}api/gate/export?${new URLSearchParams(query)}`, {
      headers,
    });
  return { client, user, fetchBundle };
}

export const AccountContext = createContext<Account | undefined>(undefined);

export function useAccount(): Account {
  const account = useContext(AccountContext);
  if (!account) throw new Error("this page needs a signed-in user");
  return account;
}
