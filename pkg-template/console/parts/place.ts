// The reader's place on a page is kept in its history entry, so that Back and a reload return to it.

import { useEffect, useState } from "preact/hooks";

const remember = (changes: Record<string, unknown>): void =>
  history.replaceState({ ...history.state, ...changes }, "");

/** Works like `useState`. `name` tells apart the values of one page. */
export function useRemembered<T>(
  name: string,
  initial: T,
): [T, (value: T) => void] {
  const [value, setValue] = useState<T>(history.state?.[name] ?? initial);
  function change(next: T) {
    setValue(next);
    remember({ [name]: next });
  }
  return [value, change];
}

/**
 * Returns the reader to their place in a list that is drawn only once it has
 * loaded, which is too late for the browser to scroll back.
 */
export function useReturnToLink(): void {
  useEffect(() => {
    const left: { href: string; scrollY: number } | undefined =
      history.state?.left;
    const link = [...document.querySelectorAll("main a")].find(
      (a) => a.getAttribute("href") === left?.href,
    );
    if (left && link instanceof HTMLElement) {
      remember({ left: undefined });
      link.focus({ preventScroll: true });
      scrollTo(0, left.scrollY);
    }
    function noteLink({ target, ctrlKey, metaKey, shiftKey }: MouseEvent) {
      const href = (target as Element).closest("main a")?.getAttribute("href");
      if (href && !ctrlKey && !metaKey && !shiftKey)
        remember({ left: { href, scrollY } });
    }
    addEventListener("click", noteLink);
    return () => removeEventListener("click", noteLink);
  }, []);
}
