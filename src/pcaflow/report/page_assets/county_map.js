// The county map's colors, interactions and readout. A `county` is an index into `mapData.counties`.
function createCountyMap(table, store, mapData) {
  const NO_DATA_COLOR = "#D0D0D0", { state } = store, { counties } = mapData;
  const svg = document.querySelector("#explorer-map svg"), shapes = createCountyShapes(svg, mapData), tooltip = createTooltip(svg.parentElement);
  let hoveredCounty = null, grouping = null, rendered = {};
  const getViewport = () => state.map_view ?? mapData.viewport;

  // Return `rowGrouping` for counties: each gets the most frequent group among its rows.
  function aggregateGrouping(rowGrouping) {
    const counts = counties.map(() => rowGrouping.names.map(() => 0));
    for (const row of table.rows) if (table.countyIndices[row] >= 0) counts[table.countyIndices[row]][rowGrouping.getGroup(row)]++;
    const groups = counts.map((groupCounts) => (groupCounts.some(Boolean) ? groupCounts.indexOf(Math.max(...groupCounts)) : -1));
    return { ...rowGrouping, isAggregated: true, getGroup: (county) => groups[county] };
  }

  function describeCounty(county, scoreCount) {
    const { name, code, row_count: rowCount, scores } = counties[county];
    if (!rowCount) return [`${name} (${code})`, "No data"];
    const scoreLines = mapData.components
      .map((key, index) => [key, `${key}: ${formatNumber(scores[index] ?? NaN)}`])
      .filter(([key], index) => index < scoreCount || key === grouping.key);
    const groupName = !mapData.components.includes(grouping.key) && grouping.names[grouping.getGroup(county)];
    return [`${name} (${code})`, ...(rowCount > 1 ? [`Mean of ${formatRowCount(rowCount)}`] : []), ...(groupName ? [`${grouping.title}: ${groupName}`] : []), ...scoreLines.map(([, line]) => line)];
  }

  function showCounty() {
    const county = hoveredCounty ?? state.county;
    setText("county", county === null ? "Point at a county for its name and scores. Click or tap it to select its rows." : describeCounty(county, Infinity).join(" · "));
    const position = county === null ? null : shapes.getPosition(counties[county].center);
    if (position && isInViewport([[0, svg.clientWidth], [0, svg.clientHeight]], ...position)) tooltip.show(position, describeCounty(county, 2));
    else tooltip.hide();
  }

  function pan(start, end) {
    const [startPoint, endPoint] = [start, end].map(shapes.getPoint);
    store.update({ map_view: shiftViewport(getViewport(), startPoint.map((value, axis) => value - endPoint[axis])) });
  }

  function zoom(factor, position) {
    const defaultAnchor = state.county === null ? getViewportCenter(getViewport()) : counties[state.county].center;
    store.update({ map_view: zoomViewport(getViewport(), factor, position ? shapes.getPoint(position) : defaultAnchor, mapData.viewport) });
  }

  // Make `county` the current county, and move the viewport to it if necessary.
  function showCurrentCounty(county) {
    const viewport = getViewport(), revealed = county === null ? viewport : revealPoint(viewport, counties[county].center);
    store.update({ county, map_view: revealed === viewport ? state.map_view : revealed });
  }

  // Go to the nearest county with data in `direction`. Offsets across `direction` count double.
  function step([dx, dy]) {
    const [x, y] = state.county === null ? getViewportCenter(getViewport()) : counties[state.county].center;
    let nearestCounty = state.county, minDistance = Infinity;
    counties.forEach(({ center, row_count: rowCount }, county) => {
      const forward = (center[0] - x) * dx + (center[1] - y) * dy, sideways = (center[0] - x) * dy - (center[1] - y) * dx;
      const distance = Math.hypot(forward, 2 * sideways);
      if (rowCount && (forward > 0 || state.county === null) && distance < minDistance) [nearestCounty, minDistance] = [county, distance];
    });
    showCurrentCounty(nearestCounty);
    store.flush();
    tooltip.scrollIntoView();
  }

  function hover(position) {
    hoveredCounty = position && shapes.findCounty(position);
    showCounty();
  }

  const selectCounty = (county) => store.update({ county, point: null, selection: county === null ? null : ["county", county] });
  const commands = { in: () => zoom(ZOOM_FACTOR), out: () => zoom(1 / ZOOM_FACTOR), reset: () => store.update({ map_view: null }) };
  for (const [name, command] of Object.entries(commands)) getElement(`map-${name}`).addEventListener("click", command);
  addGestureListeners(svg, { hover, zoom, drag: ({ previous, current }) => pan(previous, current), tap: (position) => selectCounty(shapes.findCounty(position)) });
  addKeyListeners(svg, { step, pan, zoom }, { 0: commands.reset, enter: () => selectCounty(state.county), escape: store.clearSelection });
  new ResizeObserver(() => grouping && showCounty()).observe(svg.parentElement);

  function render(selectedRows) {
    if (rendered.color !== state.map_color) {
      const hasKey = ({ key }) => key === state.map_color, scoreGrouping = mapData.groupings.find(hasKey);
      grouping = scoreGrouping ? decodeGrouping(scoreGrouping) : aggregateGrouping(table.groupings.find(hasKey));
      shapes.setColors((county) => grouping.colors[grouping.getGroup(county)] ?? NO_DATA_COLOR);
      renderLegend(getElement("map-legend"), grouping);
      getElement("map-note").hidden = !grouping.isAggregated || counties.every((county) => county.row_count <= 1);
    }
    if (rendered.selectedRows !== selectedRows) shapes.setSelection(new Set(selectedRows.map((row) => table.countyIndices[row])));
    rendered = { color: state.map_color, selectedRows };
    shapes.setViewport(getViewport());
    hoveredCounty = null; // the latest input wins over a stationary pointer
    showCounty();
  }

  // Return the first county whose name contains `text` or whose code equals it, or null.
  function findCounty(text) {
    const query = text.trim().toLowerCase(), county = counties.findIndex(({ name, code }) => code === query || name.toLowerCase().includes(query));
    return query && county >= 0 ? county : null;
  }

  return { render, showCurrentCounty, findCounty };
}
