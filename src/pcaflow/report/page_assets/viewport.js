// Geometry of a viewport, which is [[xMin, xMax], [yMin, yMax]]. A point is [x, y]. No function modifies its arguments.
const MIN_RELATIVE_SPAN = 1e-9, MAX_RELATIVE_SPAN = 20;

const isRange = (range) => Array.isArray(range) && range.length === 2 && range.every(Number.isFinite) && range[0] < range[1];
const isViewport = (value) => Array.isArray(value) && value.length === 2 && value.every(isRange);
const isInViewport = ([xRange, yRange], x, y) => x >= xRange[0] && x <= xRange[1] && y >= yRange[0] && y <= yRange[1];
const getViewportCenter = (viewport) => viewport.map(([min, max]) => (min + max) / 2);
const shiftViewport = (viewport, offsets) => viewport.map((range, axis) => range.map((bound) => bound + offsets[axis]));

// Zoom in by `factor` around `anchor`, unless the result would be degenerate relative to `fullViewport`.
function zoomViewport(viewport, factor, anchor, fullViewport) {
  return viewport.map(([min, max], axis) => {
    const relativeSpan = (max - min) / factor / (fullViewport[axis][1] - fullViewport[axis][0]);
    const isAllowed = factor > 1 ? relativeSpan > MIN_RELATIVE_SPAN : relativeSpan < MAX_RELATIVE_SPAN;
    return [min, max].map((bound) => (isAllowed ? anchor[axis] + (bound - anchor[axis]) / factor : bound));
  });
}

// Return `viewport`, enlarged to include `point` if that is outside it.
function extendViewport(viewport, point) {
  if (isInViewport(viewport, ...point)) return viewport;
  return viewport.map(([min, max], axis) => {
    const margin = 0.05 * (Math.max(max, point[axis]) - Math.min(min, point[axis]));
    return [Math.min(min, point[axis] - margin), Math.max(max, point[axis] + margin)];
  });
}

// Return `viewport`, centered on `point` if that is outside it.
function revealPoint(viewport, point) {
  const center = getViewportCenter(viewport);
  return isInViewport(viewport, ...point) ? viewport : shiftViewport(viewport, point.map((value, axis) => value - center[axis]));
}
