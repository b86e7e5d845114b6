import { useEffect, useMemo, useState } from "preact/hooks";
import {
  type Account,
  AccountContext,
  forgetKey,
  signIn,
  storedKey,
} from "./account.js";
import { ActivityPage } from "./activity/page.js";
import { PaymentPage } from "./activity/payment.js";
import { SessionPage } from "./activity/session.js";
import { AdminPage } from "./admin/page.js";
import { ApprovalsPage } from "./approvals/page.js";
import { useInbox } from "./approvals/use-inbox.js";
import { viewOf } from "./approvals/view.js";
import { explain, isKeyRefused } from "./failure.js";
import { ConnectionNotice } from "./parts/banners.js";
import { Frame, PageHeading } from "./parts/frame.js";
import { Loading, Notice } from "./parts/states.js";
import { PolicyPage } from "./policy/page.js";
import { PulseContext } from "./pulse.js";
import { type Route, useRoute } from "./route.js";
import { SignInPage } from "./sign-in.js";
import { useLoad } from "./use-load.js";
import { VerifyPage } from "./verify/page.js";

const RETRY_MS = 2000;
const KEY_REFUSED = "The gate no longer accepts your key.";

export function App() {
  const route = useRoute();
  const [account, setAccount] = useState<Account>();
  const [isResuming, setResuming] = useState(storedKey() !== null);
  const [farewell, setFarewell] = useState("");

  function leave(why = "") {
    forgetKey();
    setAccount(undefined);
    setResuming(false);
    setFarewell(why);
  }

  if (account) {
    return (
      <AccountContext.Provider value={account}>
        <SignedIn route={route} account={account} leave={leave} />
      </AccountContext.Provider>
    );
  }
  const visitorPage =
    route.page === "verify" ? (
      <VerifyPage />
    ) : (
      <SignInPage
        farewell={farewell}
        onKey={(key) => signIn(key).then(setAccount)}
      />
    );
  return (
    <Frame route={route}>
      {isResuming ? <Resuming enter={setAccount} leave={leave} /> : visitorPage}
    </Frame>
  );
}

/**
 * Signs in again after a reload. Only the gate's refusal of the stored key
 * leads back to the form.
 */
function Resuming({
  enter,
  leave,
}: {
  enter(account: Account): void;
  leave(why?: string): void;
}) {
  const { error } = useLoad(
    (options) => signIn(storedKey() ?? "", options).then(enter),
    [],
    RETRY_MS,
  );
  useEffect(() => {
    if (isKeyRefused(error)) leave(KEY_REFUSED);
  }, [error]);
  if (error === undefined) return <Loading />;
  return (
    <>
      <PageHeading title="Waiting for the gate" />
      <Notice tone="bad">
        {explain(error)} You are still signed in, and this page keeps trying.
        <button type="button" class="button small" onClick={() => leave()}>
          Sign out
        </button>
      </Notice>
    </>
  );
}

function SignedIn({
  route,
  account,
  leave,
}: {
  route: Route;
  account: Account;
  leave(why?: string): void;
}) {
  const id = route.params.get("id") ?? "";
  const view = viewOf(route.params);
  const inbox = useInbox(
    account.client,
    route.page === "approvals" ? view : undefined,
    id,
  );
  useEffect(() => {
    if (isKeyRefused(inbox.error)) leave(KEY_REFUSED);
  }, [inbox.error]);
  // The pulse changes every two seconds, and only those who read it need drawing again.
  const otherPage = useMemo(page, [route]);

  function page() {
    switch (route.page) {
      case "admin":
        return <AdminPage />;
      case "activity":
      case "sessions":
      case "payments":
      case "usage":
      case "events":
        return <ActivityPage route={route} />;
      case "session":
        return (
          <SessionPage
            key={`${route.params}`}
            id={id}
            callId={route.params.get("call")}
          />
        );
      case "payment":
        return (
          <PaymentPage
            key={`${route.params}`}
            hash={route.params.get("hash") ?? ""}
          />
        );
      case "policy":
        return <PolicyPage params={route.params} />;
      case "verify":
        return <VerifyPage />;
      default:
        return (
          <PageHeading title="No such page">
            Choose one from the menu.
          </PageHeading>
        );
    }
  }

  return (
    <PulseContext.Provider value={inbox.pulse}>
      <Frame route={route} onSignOut={() => leave()}>
        {route.page === "approvals" ? (
          <ApprovalsPage inbox={inbox} view={view} openId={id} />
        ) : (
          otherPage
        )}
      </Frame>
      <ConnectionNotice isLate={inbox.isLate} error={inbox.error} />
    </PulseContext.Provider>
  );
}
