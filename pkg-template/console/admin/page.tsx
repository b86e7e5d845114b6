import { useState } from "preact/hooks";
import { useAccount } from "../account.js";
import { PageHeading, Panel } from "../parts/frame.js";
import { Empty, Loaded } from "../parts/states.js";
import { useLoad } from "../use-load.js";
import { FreezePanel } from "./freeze.js";
import { NewUser, User } from "./user.js";

export function AdminPage() {
  const { user } = useAccount();
  return (
    <div class="narrow stack">
      <PageHeading title="Administration">
        {user.admin
          ? "Every change here goes on the chain under your name."
          : "Only an administrator makes changes here."}
      </PageHeading>
      <FreezePanel />
      <Users />
    </div>
  );
}

function Users() {
  const { client, user } = useAccount();
  const load = useLoad((options) => client.users.list(options), []);
  const [wanted, setWanted] = useState("");
  return (
    <>
      <Panel title="Users and keys">
        <label class="field padded">
          Find a user
          <input
            type="search"
            value={wanted}
            onInput={(event) => setWanted(event.currentTarget.value)}
          />
        </label>
        <Loaded load={load}>
          {({ users }) => {
            const found = users.filter(({ email }) =>
              email.toLowerCase().includes(wanted.trim().toLowerCase()),
            );
            if (found.length === 0) return <Empty title="No user matches" />;
            return (
              <ul class="users">
                {found.map((each) => (
                  <User key={each.email} of={each} onChange={load.reload} />
                ))}
              </ul>
            );
          }}
        </Loaded>
      </Panel>
      {user.admin && <NewUser onChange={load.reload} />}
    </>
  );
}
