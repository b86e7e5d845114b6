// What a record says about itself.

import { Badge } from "../parts/states.js";

/** Takes a call's summary or a record's payload, in which `redact` may have put anything. */
export function RecordMarks({
  of,
}: {
  of: { inputDiffers?: unknown; standIns?: unknown };
}) {
  const { inputDiffers, standIns } = of;
  return (
    <>
      {inputDiffers === true && (
        <Badge status={["Ran with other arguments", "bad"]} />
      )}
      {["output", "error", "answers"]
        .filter(
          (member) => Array.isArray(standIns) && standIns.includes(member),
        )
        .map((member) => (
          <Badge
            key={member}
            status={[`Stand-in for its ${member}`, "plain"]}
          />
        ))}
    </>
  );
}
