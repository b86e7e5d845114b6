import { readsAll, useAccount } from "../account.js";
import { BundleDownloads } from "../verify/download.js";
import { EraseSubject } from "./erase.js";

/** What can be done about the subject by which a list is filtered. */
export function SubjectActions({
  subject,
  onErased,
}: {
  subject: string | undefined;
  onErased(): void;
}) {
  const { user } = useAccount();
  if (!subject || !readsAll(user)) return null;
  return (
    <section key={subject} class="list-notice stack" aria-label="Subject">
      <BundleDownloads subject={subject} />
      {user.admin && <EraseSubject subject={subject} onErased={onErased} />}
    </section>
  );
}
