// The score plot's interactions and readouts. It changes the state only through `store.update`.
function createScorePlot(table, store, isSynthetic) {
  const MAX_HOVER_PIXELS = 30, { state } = store;
  const canvas = document.querySelector("#explorer canvas"), tooltip = createTooltip(canvas.parentElement);
  const dragBox = canvas.parentElement.appendChild(createElement("div", { className: "drag-box", hidden: true }));
  const chart = createScoreChart(canvas, isSynthetic, showRow);
  let visibleRows = [], hoveredRow = null, renderedColor;

  const getColumns = () => [state.x, state.y].map((name) => table.columns.find(({ header }) => header === name));
  const getRowPoint = (row) => getColumns().map((column) => column.values[row]);
  const getFullViewport = () => getColumns().map((column) => column.full_range);
  const getViewport = () => state.view ?? getColumns().map((column) => column.inlier_range);

  function showRow() {
    const row = hoveredRow ?? state.point, distanceColumns = table.columns.filter((column) => column.is_distance);
    setText("row", row === null ? "Point at a dot, or tap it, to identify its row." : describeRow(table, row, 9, [...getColumns(), ...distanceColumns]).join(" · "));
    if (row === null) tooltip.hide();
    else tooltip.show(chart.getPosition(getRowPoint(row)), describeRow(table, row, 2, getColumns()));
  }

  function findNearestRow(position) {
    const [x, y] = getColumns();
    let nearestRow = null, minDistance = MAX_HOVER_PIXELS;
    for (const row of visibleRows) {
      const [left, top] = chart.getPosition([x.values[row], y.values[row]]), distance = Math.hypot(left - position[0], top - position[1]);
      if (distance < minDistance) [nearestRow, minDistance] = [row, distance];
    }
    return nearestRow;
  }

  // The current row is cleared when it leaves the viewport, so that the readout never names an invisible row.
  function setViewport(view) {
    const viewport = view ?? getColumns().map((column) => column.inlier_range);
    store.update({ view, point: state.point !== null && isInViewport(viewport, ...getRowPoint(state.point)) ? state.point : null });
  }

  function pan(start, end) {
    const [startPoint, endPoint] = [start, end].map(chart.getPoint);
    setViewport(shiftViewport(getViewport(), startPoint.map((value, axis) => value - endPoint[axis])));
  }

  function zoom(factor, position) {
    const defaultAnchor = state.point === null ? getViewportCenter(getViewport()) : getRowPoint(state.point);
    setViewport(zoomViewport(getViewport(), factor, position ? chart.getPoint(position) : defaultAnchor, getFullViewport()));
  }

  // Make `row` the current row, and extend the viewport to it if necessary.
  function showCurrentRow(row) {
    const viewport = getViewport(), revealed = row === null ? viewport : extendViewport(viewport, getRowPoint(row));
    const county = table.countyIndices?.[row] ?? -1;
    store.update({ point: row, view: revealed === viewport ? state.view : revealed, county: county < 0 ? null : county });
  }

  // Go to the next visible row in `direction`. Ties are broken by index, so every row is reachable.
  function step([dx, dy]) {
    store.flush();
    const { values } = getColumns()[dx ? 0 : 1], sign = dx || -dy, currentRow = state.point;
    const isBefore = (a, b) => sign * (values[a] - values[b] || a - b) < 0;
    const candidates = visibleRows.filter((row) => currentRow === null || isBefore(currentRow, row));
    showCurrentRow(candidates.length ? candidates.reduce((nearest, row) => (isBefore(row, nearest) ? row : nearest)) : currentRow);
    store.flush();
    tooltip.scrollIntoView();
  }

  const selectViewport = (viewport) => store.update({ point: null, county: null, selection: ["box", state.x, state.y, viewport] });
  const isSelecting = ({ hasShiftKey }) => (getElement("drag").value === "select") !== hasShiftKey;
  const sortCorners = (a, b) => a.map((value, axis) => [Math.min(value, b[axis]), Math.max(value, b[axis])]);

  function drag(gesture) {
    if (!isSelecting(gesture)) return pan(gesture.previous, gesture.current);
    const [[left, right], [top, bottom]] = sortCorners(gesture.start, gesture.current);
    dragBox.hidden = false;
    Object.assign(dragBox.style, { left: `${left}px`, top: `${top}px`, width: `${right - left}px`, height: `${bottom - top}px` });
  }

  function endDrag(gesture) {
    dragBox.hidden = true;
    if (!gesture || !isSelecting(gesture)) return;
    const box = sortCorners(chart.getPoint(gesture.start), chart.getPoint(gesture.current));
    selectViewport(box.map((range, axis) => range.map((bound) => Math.min(Math.max(bound, getViewport()[axis][0]), getViewport()[axis][1]))));
  }

  function hover(position) {
    hoveredRow = position && findNearestRow(position);
    showRow();
  }

  const commands = {
    in: () => zoom(ZOOM_FACTOR),
    out: () => zoom(1 / ZOOM_FACTOR),
    inliers: () => setViewport(null),
    all: () => setViewport(getFullViewport()),
    "select-visible": () => selectViewport(getViewport()),
  };
  for (const [name, command] of Object.entries(commands)) getElement(name).addEventListener("click", command);
  addGestureListeners(canvas, { hover, drag, endDrag, zoom, tap: (position) => showCurrentRow(findNearestRow(position)) });
  addKeyListeners(canvas, { step, pan, zoom }, { 0: commands.inliers, a: commands.all, s: commands["select-visible"], escape: store.clearSelection });

  function render(selectedRows) {
    const columns = getColumns(), viewport = getViewport(), grouping = table.groupings.find(({ key }) => key === state.color);
    hoveredRow = null; // the latest input wins over a stationary pointer
    visibleRows = table.rows.filter((row) => isInViewport(viewport, columns[0].values[row], columns[1].values[row]));
    const drawnCount = chart.draw({ columns, viewport, grouping, visibleRows, selectedRows });
    const sampleNote = drawnCount < visibleRows.length ? `, of which ${formatCount(drawnCount)} are drawn; zoom in for the rest` : "";
    setText("view", `In view: ${formatCount(visibleRows.length)} of ${formatRowCount(table.rows.length)}${sampleNote}.`);
    if (renderedColor !== state.color) renderLegend(getElement("legend"), grouping, (name) => store.update({ selection: ["group", grouping.key, name] }));
    renderedColor = state.color;
  }

  return { render, showCurrentRow };
}
