// The address holds the whole state of the view, as #view?name=value, so links and Back work.

const listeners = [];

export function address() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view, params: new URLSearchParams(query) };
}

/** The present address with these parameters changed. An empty value removes one. */
export function addressWith(changes) {
  const { view, params } = address();
  for (const [name, value] of Object.entries(changes)) {
    if (value == null || value === "") params.delete(name);
    else params.set(name, value);
  }
  return `#${view}?${params}`.replace(/\?$/, "");
}

/** `replace` keeps small steps, such as a typed letter, out of the history. */
export function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", addressWith(changes));
  announce();
}

/** Call `listener` now, and whenever the address changes. */
export function onAddress(listener) {
  listeners.push(listener);
  listener(address());
}

export function announce() {
  for (const listener of listeners) listener(address());
}

addEventListener("hashchange", announce);
