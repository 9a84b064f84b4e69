// The legend of a color grouping. With `onSelect`, each entry is a button that calls it with the group's name.
const MARKERS = [["circle", "●"], ["rect", "■"], ["triangle", "▲"], ["rectRot", "◆"]];

// Return [Chart.js point style, character]. The palette repeats after 12 categories, so the markers then shift by one.
const getMarker = (grouping, group) => MARKERS[grouping.is_ordered ? 0 : (group + Math.floor(group / 12)) % MARKERS.length];

function renderLegend(element, grouping, onSelect) {
  const entries = (grouping?.names ?? []).map((name, group) => {
    const symbol = createElement("span", { ariaHidden: "true" }, onSelect ? getMarker(grouping, group)[1] : "■");
    symbol.style.color = grouping.colors[group];
    if (!onSelect) return createElement("span", {}, symbol, name);
    return createElement("button", { type: "button", title: "Select this group", onclick: () => onSelect(name) }, symbol, name);
  });
  element.replaceChildren(...entries);
}
