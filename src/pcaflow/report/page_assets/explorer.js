// The explorer's state and controls. The plot, the map, the profile and the URL fragment all derive from `state`.
const getElement = (name) => document.getElementById(`explorer-${name}`);

// Assigning unchanged text would make a screen reader repeat it.
function setText(name, text) {
  if (getElement(name).textContent !== text) getElement(name).textContent = text;
}

const payload = JSON.parse(getElement("data").textContent);
const [table, mapData] = await Promise.all([decodeTable(payload), payload.county_map && decodeJson(payload.county_map)]);

// The [value, label] options of each menu, by state key.
const axisOptions = table.columns.map(({ header, title }) => [header, title]);
const listOptions = (groupings) => groupings.map(({ key, title }) => [key, title]);
const menus = { x: axisOptions, y: axisOptions, color: [["", "nothing"], ...listOptions(table.groupings)] };
if (mapData) menus.map_color = [...new Map(listOptions([...mapData.groupings, ...table.groupings]))]; // both may have "cluster"

// `point` is the current row and `county` the current county. A null viewport is the initial one.
const defaults = { x: payload.axes[0], y: payload.axes[1], color: payload.color, view: null, point: null, selection: null };
if (mapData) Object.assign(defaults, { map_color: mapData.color, map_view: null, county: null });
const validators = {
  ...Object.fromEntries(Object.entries(menus).map(([key, options]) => [key, (value) => options.some(([optionValue]) => optionValue === value)])),
  view: isViewport,
  map_view: isViewport,
  point: (value) => Number.isInteger(value) && value in table.rows,
  county: (value) => Number.isInteger(value) && value in mapData.counties,
  selection: Array.isArray,
};
const state = readFragment(defaults, validators), writeFragment = createFragmentWriter(state, defaults);
let selectedRows = resolveSelection(table, state.selection), profiledRows = null, frameRequest = null;

const store = {
  state,
  // Apply `changes`, ignoring keys that this page lacks, and render in the next frame.
  update(changes) {
    for (const key of Object.keys(changes)) if (key in state) state[key] = changes[key];
    if ("selection" in changes) selectedRows = resolveSelection(table, state.selection);
    frameRequest ??= requestAnimationFrame(render);
  },
  flush: () => frameRequest !== null && render(),
  clearSelection: () => store.update({ selection: null, point: null, county: null }),
};

function render() {
  cancelAnimationFrame(frameRequest);
  frameRequest = null;
  for (const key of Object.keys(menus)) getElement(key).value = state[key];
  search.render(selectedRows);
  if (profiledRows !== selectedRows) renderProfile(table, (profiledRows = selectedRows));
  scorePlot.render(selectedRows);
  countyMap?.render(selectedRows);
  writeFragment();
}

document.getElementById("explorer").hidden = false;
const scorePlot = createScorePlot(table, store, payload.is_synthetic);
const countyMap = mapData ? createCountyMap(table, store, mapData) : null;
const search = createSearch(store, () => selectedRows, scorePlot, countyMap);

for (const [key, options] of Object.entries(menus)) {
  getElement(key).append(...options.map(([value, label]) => new Option(label, value)));
  getElement(key).addEventListener("change", ({ target }) => {
    store.update({ [key]: target.value });
    if (key === "x" || key === "y") {
      store.update({ view: null });
      if (state.point !== null) scorePlot.showCurrentRow(state.point);
    }
    store.flush();
  });
}
getElement("clear").addEventListener("click", () => {
  store.clearSelection();
  getElement("select-visible").focus({ preventScroll: true }); // the clicked button is about to be hidden
});
addCsvDownload(getElement("download"), table, () => selectedRows);
addCsvDownload(document.getElementById("file-scores.csv").querySelector("a"), table, () => table.rows);

// A link to a section has no state in its fragment, so the current state is written back.
addEventListener("hashchange", () => store.update(hasFragmentState() ? readFragment(defaults, validators) : {}));
render();
if (hasFragmentState() && performance.getEntriesByType("navigation")[0]?.type === "navigate") document.getElementById(getAnchor())?.scrollIntoView();
