// Draw the county boundaries that report/explorer_map.py embeds, as SVG paths.

// A ring is [x, y, dx, dy, dx, dy, …].
const formatPath = (rings) => rings.map(([x, y, ...offsets]) => `M${x} ${y}l${offsets.join(" ")}`).join("");

function createCountyShapes(svg, { counties, borders }) {
  const appendPath = (className, pathData) => {
    const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    path.setAttribute("class", className);
    path.setAttribute("d", pathData);
    return path;
  };
  const paths = counties.map((county) => appendPath("county", formatPath(county.rings)));
  const countyByPath = new Map(paths.map((path, county) => [path, county]));
  appendPath("borders", formatPath(borders));
  return {
    setColors: (getColor) => paths.forEach((path, county) => path.setAttribute("fill", getColor(county))),
    setSelection(selectedCounties) {
      svg.classList.toggle("has-selection", selectedCounties.size > 0);
      paths.forEach((path, county) => path.classList.toggle("selected", selectedCounties.has(county)));
    },
    setViewport: ([[left, right], [top, bottom]]) => svg.setAttribute("viewBox", `${left} ${top} ${right - left} ${bottom - top}`),
    // A position is in pixels from the top left corner of `svg`, and a point is in map coordinates.
    getPosition([x, y]) {
      const bounds = svg.getBoundingClientRect(), point = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM());
      return [point.x - bounds.left, point.y - bounds.top];
    },
    getPoint([x, y]) {
      const bounds = svg.getBoundingClientRect(), point = new DOMPoint(x + bounds.left, y + bounds.top).matrixTransform(svg.getScreenCTM().inverse());
      return [point.x, point.y];
    },
    findCounty([x, y]) {
      const bounds = svg.getBoundingClientRect();
      return countyByPath.get(document.elementFromPoint(x + bounds.left, y + bounds.top)) ?? null;
    },
  };
}
