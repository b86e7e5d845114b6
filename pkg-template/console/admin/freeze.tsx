import { useAccount } from "../account.js";
import { ReasonForm } from "../parts/forms.js";
import { Panel } from "../parts/frame.js";
import { Loading } from "../parts/states.js";
import { usePulse } from "../pulse.js";

export function FreezePanel() {
  const { client, user } = useAccount();
  const pulse = usePulse();
  if (!pulse) return <Loading />;
  const { frozen, refresh } = pulse;
  const change = frozen ? client.gate.unfreeze : client.gate.freeze;
  return (
    <Panel title="Freeze">
      <div class="padded stack">
        <p class="muted">
          {frozen
            ? "The gate denies every call and payment until it is unfrozen. Approvals keep their deadlines."
            : "The gate is running. A freeze denies every call and payment at once, and everyone here sees why."}
        </p>
        {user.admin && (
          // The key drops a half-written reason if someone else gets there first.
          <ReasonForm
            key={String(frozen === null)}
            label={frozen ? "Why unfreeze?" : "Why freeze?"}
            button={frozen ? "Unfreeze the gate" : "Freeze the gate"}
            isRequired
            onSubmit={(reason) => change(reason).finally(refresh)}
          />
        )}
      </div>
    </Panel>
  );
}
