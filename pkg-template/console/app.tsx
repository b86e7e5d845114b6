import { useEffect, useState } from "preact/hooks";
import type { Approval } from "../lib/index.js";
import { type Account, AccountContext, forgetKey, signIn, storedKey } from "./account.js";
import { ActivityPage } from "./activity/page.js";
import { SessionPage } from "./activity/session.js";
import { ApprovalPage, InboxPage } from "./approvals/page.js";
import { explain, isKeyRefused } from "./failure.js";
import { Frame, PageHeading } from "./parts/frame.js";
import { Loading } from "./parts/states.js";
import { PolicyPage } from "./policy/page.js";
import { type Route, useRoute } from "./route.js";
import { SignInPage } from "./sign-in.js";
import { useLoad } from "./use-load.js";
import { VerifyPage } from "./verify/page.js";

const INBOX_REFRESH_MS = 2000;

export function App() {
  const route = useRoute();
  const [account, setAccount] = useState<Account>();
  const [resuming, setResuming] = useState(storedKey() !== null);
  const [problem, setProblem] = useState("");

  async function enter(key: string) {
    setProblem("");
    try {
      setAccount(await signIn(key));
    } catch (error) {
      if (isKeyRefused(error)) forgetKey();
      setProblem(explain(error));
    }
    setResuming(false);
  }

  function leave(why = "") {
    forgetKey();
    setAccount(undefined);
    setProblem(why);
  }

  useEffect(() => {
    const key = storedKey();
    if (key !== null) void enter(key);
  }, []);

  if (account) {
    return (
      <AccountContext.Provider value={account}>
        <SignedIn route={route} account={account} leave={leave} />
      </AccountContext.Provider>
    );
  }
  const visitorPage =
    route.page === "verify" ? <VerifyPage /> : <SignInPage problem={problem} onKey={enter} />;
  return <Frame route={route}>{resuming ? <Loading /> : visitorPage}</Frame>;
}

function SignedIn({ route, account, leave }: { route: Route; account: Account; leave(why?: string): void }) {
  // Read on every page, for the count beside "Approvals". A gate fills in every field.
  const inbox = useLoad(
    async (options) => (await account.client.approvals.list(options)).approvals as Approval[],
    [],
    INBOX_REFRESH_MS,
  );
  useEffect(() => {
    if (isKeyRefused(inbox.error)) leave("The gate no longer accepts your key.");
  }, [inbox.error]);

  function page() {
    const id = route.params.get("id") ?? "";
    switch (route.page) {
      case "approvals":
        return <InboxPage inbox={inbox} />;
      case "approval":
        return <ApprovalPage id={id} />;
      case "activity":
      case "payments":
        return <ActivityPage route={route} />;
      case "session":
        return <SessionPage key={id} id={id} />;
      case "policy":
        return <PolicyPage />;
      case "verify":
        return <VerifyPage />;
      default:
        return <PageHeading title="No such page">Choose one from the menu.</PageHeading>;
    }
  }

  return (
    <Frame route={route} waiting={inbox.value?.length ?? 0} onSignOut={() => leave()}>
      {page()}
    </Frame>
  );
}
