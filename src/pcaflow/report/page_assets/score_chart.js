// Draw the score plot with Chart.js. It has no event handlers; score_plot.js has those.
function createScoreChart(canvas, isSynthetic, afterDraw) {
  const MAX_DRAWN_POINTS = 4000, GRID_SIZE = 50, DEFAULT_GROUPING = { names: [""], colors: ["#0072B2"], getGroup: () => 0 };
  let scene = null; // the argument of the last `draw`

  // Sample `rows` uniformly with a golden-ratio sequence. The first row of each grid cell is kept, so isolated points appear.
  function downsampleRows(rows, { columns, viewport }) {
    const sampleFraction = MAX_DRAWN_POINTS / rows.length, occupiedCells = new Set();
    const getBin = (axis, row) => Math.floor((GRID_SIZE * (columns[axis].values[row] - viewport[axis][0])) / (viewport[axis][1] - viewport[axis][0]));
    return rows.filter((row) => {
      const cellIndex = getBin(0, row) * (GRID_SIZE + 1) + getBin(1, row), isFirstInCell = !occupiedCells.has(cellIndex);
      occupiedCells.add(cellIndex);
      return isFirstInCell || (row * 0.6180339887) % 1 < sampleFraction;
    });
  }

  // Fade the plot, and draw every selected row over it. Rows on the same pixel are drawn once.
  function drawSelection({ ctx: context, chartArea, width }) {
    if (!scene?.selectedRows.length) return;
    const { columns: [x, y], viewport, selectedRows } = scene, grouping = scene.grouping ?? DEFAULT_GROUPING, occupiedPixels = new Set();
    context.save();
    Object.assign(context, { fillStyle: "#FFFFFFB0", strokeStyle: "#000", lineWidth: 1 });
    context.fillRect(chartArea.left, chartArea.top, chartArea.width, chartArea.height);
    for (const row of selectedRows) {
      if (!isInViewport(viewport, x.values[row], y.values[row])) continue;
      const position = getPosition([x.values[row], y.values[row]]), pixelIndex = Math.round(position[1]) * width + Math.round(position[0]);
      if (occupiedPixels.has(pixelIndex)) continue;
      occupiedPixels.add(pixelIndex);
      context.fillStyle = grouping.colors[grouping.getGroup(row)];
      context.beginPath();
      context.arc(...position, selectedRows.length > 1000 ? 3 : 4.5, 0, 2 * Math.PI);
      context.fill();
      context.stroke();
    }
    context.restore();
  }

  const createScale = () => ({ title: { display: true }, ticks: { includeBounds: false, maxRotation: 0, maxTicksLimit: 9 } });
  const chart = new Chart(canvas, {
    type: "scatter",
    plugins: [{ id: "selection", afterDatasetsDraw: drawSelection, afterDraw: () => scene && afterDraw() }],
    options: {
      animation: false,
      events: [],
      locale: "en",
      maintainAspectRatio: false,
      scales: { x: createScale(), y: createScale() },
      plugins: { title: { display: isSynthetic, text: "Synthetic data", color: "#D55E00", align: "end" }, legend: false, tooltip: false },
    },
  });
  const getPosition = ([x, y]) => [chart.scales.x.getPixelForValue(x), chart.scales.y.getPixelForValue(y)];
  const getPoint = ([x, y]) => [chart.scales.x.getValueForPixel(x), chart.scales.y.getValueForPixel(y)];

  // Draw `newScene`, which has columns, viewport, grouping, visibleRows and selectedRows. Return the number of rows drawn.
  function draw(newScene) {
    scene = newScene;
    const { columns, viewport } = scene, grouping = scene.grouping ?? DEFAULT_GROUPING, drawnRows = downsampleRows(scene.visibleRows, scene);
    chart.data.datasets = grouping.names.map((label, group) => ({
      label,
      data: [],
      backgroundColor: `${grouping.colors[group]}C0`,
      borderWidth: 0,
      pointStyle: getMarker(grouping, group)[0],
      pointRadius: drawnRows.length > 1000 ? 2.5 : 4,
    }));
    for (const row of drawnRows) chart.data.datasets[grouping.getGroup(row)].data.push({ x: columns[0].values[row], y: columns[1].values[row], row });
    [chart.options.scales.x, chart.options.scales.y].forEach((scale, axis) => {
      [scale.min, scale.max] = viewport[axis];
      scale.title.text = columns[axis].title;
    });
    chart.update();
    return drawnRows.length;
  }

  return { draw, getPosition, getPoint };
}
