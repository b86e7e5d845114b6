import { useState } from "preact/hooks";
import { Values } from "./values.js";

/** JSON that may be large, and so is drawn only when it is asked for. */
export function Unfolding({
  label,
  value,
  open = false,
}: {
  label: string;
  value: unknown;
  open?: boolean;
}) {
  const [isOpen, setOpen] = useState(open);
  return (
    <details
      open={isOpen}
      onToggle={({ currentTarget }) => setOpen(currentTarget.open)}
    >
      <summary class="hint">{label}</summary>
      {isOpen && <Values of={value} label={label} />}
    </details>
  );
}
