import type { ComponentChildren } from "preact";
import { useContext, useEffect, useRef } from "preact/hooks";
import { AccountContext, readsAll } from "../account.js";
import { number } from "../format.js";
import { usePulse } from "../pulse.js";
import { linkTo, type PageName, type Route } from "../route.js";
import { FreezeBanner } from "./banners.js";
import { Text } from "./text.js";

interface Section {
  title: string;
  /** The menu leads to the first of these pages. */
  pages: [PageName, ...PageName[]];
}

const VERIFY: Section = { title: "Verify", pages: ["verify"] };
const SIGN_IN: Section = { title: "Sign in", pages: ["approvals"] };
const ADMIN: Section = { title: "Admin", pages: ["admin"] };
const USER_MENU: Section[] = [
  { title: "Approvals", pages: ["approvals"] },
  {
    title: "Activity",
    pages: [
      "activity",
      "sessions",
      "payments",
      "usage",
      "events",
      "payment",
      "session",
    ],
  },
  { title: "Policy", pages: ["policy"] },
  VERIFY,
];

interface FrameProps {
  route: Route;
  onSignOut?(): void;
  children: ComponentChildren;
}

export function Frame({ route, onSignOut, children }: FrameProps) {
  const user = useContext(AccountContext)?.user;
  const waiting = usePulse()?.waiting ?? 0;
  const menu = user
    ? [...USER_MENU, ...(readsAll(user) ? [ADMIN] : [])]
    : [SIGN_IN, VERIFY];
  const current =
    menu.find(({ pages }) => pages.some((page) => page === route.page)) ??
    (user ? undefined : SIGN_IN);
  // A visitor signs in at the address that they came by, even after a look at Verify.
  const cameBy = useRef(linkTo("approvals"));
  if (current === SIGN_IN && location.hash) cameBy.current = location.hash;
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${current?.title ?? "Console"} · governed-tools`;
  }, [current, waiting]);

  return (
    <>
      <header class="masthead">
        <div class="masthead-row">
          <span class="brand">
            <img src="console/icon.svg" alt="" width="26" height="26" />
            <span>governed-tools</span>
          </span>
          <nav class="tabs" aria-label="Pages">
            {menu.map((section) => (
              <a
                key={section.title}
                href={
                  section === SIGN_IN
                    ? cameBy.current
                    : linkTo(section.pages[0])
                }
                aria-current={section === current && "page"}
              >
                {section.title}
                {section.pages[0] === "approvals" && waiting > 0 && (
                  <span class="tally">{number(waiting)}</span>
                )}
              </a>
            ))}
          </nav>
          {user && (
            <div class="who">
              <Text of={user.email} />
              <button type="button" class="button small" onClick={onSignOut}>
                Sign out
              </button>
            </div>
          )}
        </div>
      </header>
      <FreezeBanner />
      <main class="stack">{children}</main>
    </>
  );
}

interface HeadedProps {
  title: ComponentChildren;
  action?: ComponentChildren;
  children?: ComponentChildren;
}

/** Takes the focus if it went with the last page, so that a keyboard or a screen reader starts here. */
export function PageHeading({ title, action, children }: HeadedProps) {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    scrollTo(0, 0);
    if (document.activeElement === document.body)
      heading.current?.focus({ preventScroll: true });
  }, []);
  return (
    <div class="page-heading">
      <div>
        <h1 ref={heading} tabIndex={-1}>
          {title}
        </h1>
        {children && <p class="muted">{children}</p>}
      </div>
      {action}
    </div>
  );
}

export function Panel({ title, action, children }: HeadedProps) {
  return (
    <section class="card">
      <div class="card-head">
        <h2>{title}</h2>
        {action}
      </div>
      {children}
    </section>
  );
}
