// Keep the state in the URL fragment, as #ANCHOR?KEY=VALUE&…, so that a reload or a copied link restores it.
const MIN_HISTORY_INTERVAL_MS = 350; // browsers limit the rate of history updates

const getAnchor = () => location.hash.slice(1).split("?")[0];
const hasFragmentState = () => location.hash.includes("?");

// Return `defaults`, overridden by each value of the fragment that passes its key's function in `validators`.
function readFragment(defaults, validators) {
  const parameters = new URLSearchParams(hasFragmentState() ? location.hash.slice(location.hash.indexOf("?")) : "");
  const parseValue = (key) => {
    try {
      return typeof defaults[key] === "string" ? parameters.get(key) : JSON.parse(parameters.get(key));
    } catch {
      return undefined; // a truncated link
    }
  };
  const entries = Object.keys(defaults).filter((key) => parameters.has(key)).map((key) => [key, parseValue(key)]);
  return { ...defaults, ...Object.fromEntries(entries.filter(([key, value]) => validators[key](value))) };
}

// Return a throttled function that writes the values of `state` that differ from `defaults`.
function createFragmentWriter(state, defaults) {
  let timer = null, isPending = false;
  // A pending write must precede a link's navigation, or going back would restore an earlier view.
  document.addEventListener("click", (event) => {
    if (!isPending || !event.target.closest("a")) return;
    clearTimeout(timer);
    timer = null;
    writeFragment();
  }, true);
  return writeFragment;

  function writeFragment() {
    isPending = timer !== null;
    if (isPending) return;
    const entries = Object.entries(state).filter(([key, value]) => value !== defaults[key]);
    const query = String(new URLSearchParams(entries.map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)])));
    if (query || hasFragmentState()) history.replaceState(null, "", `#${getAnchor() || "explorer"}${query && "?"}${query}`);
    timer = setTimeout(() => {
      timer = null;
      if (isPending) writeFragment();
    }, MIN_HISTORY_INTERVAL_MS);
  }
}
