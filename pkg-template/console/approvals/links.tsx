import { Notice } from "../parts/states.js";
import { Code } from "../parts/text.js";

/** Where the paths in a call's arguments really lead. */
export function Links({ of }: { of: Record<string, string | null> }) {
  return (
    <Notice tone="wait">
      <div>
        {Object.entries(of).map(([path, target]) => (
          <p key={path}>
            <Code of={JSON.stringify(path)} />{" "}
            {target === null ? (
              "could not be read, and may be a link"
            ) : (
              <>
                is a link to <Code of={JSON.stringify(target)} />
              </>
            )}
          </p>
        ))}
      </div>
    </Notice>
  );
}
