// The count and mean profile of the selected rows. report/explorer_profile.py describes `table.variables`.
const MAX_PROFILE_VARIABLES = 60;

// Return the mean of `values` over `rows`, weighted unless the table has no weights or those of `rows` are all zero.
function computeMean(table, values, rows) {
  const weights = table.weights && rows.some((row) => table.weights[row] > 0) ? table.weights : null;
  let [sum, totalWeight] = [0, 0];
  for (const row of rows) {
    const weight = weights?.[row] ?? 1;
    sum += weight * values[row];
    totalWeight += weight;
  }
  return sum / totalWeight;
}

// Return an entry for each variable, by descending absolute difference in standard deviations.
function computeProfile(table, rows, scoreMeans) {
  const entries = table.variables.map(({ name, values, offset, mean: overallMean, standard_deviation: standardDeviation, coefficients }) => {
    if (coefficients.length) return { name, difference: coefficients.reduce((sum, coefficient, index) => sum + coefficient * scoreMeans[index], 0) };
    const mean = offset + computeMean(table, values, rows);
    return { name, mean, overallMean, standardDeviation, difference: standardDeviation ? (mean - overallMean) / standardDeviation : 0 };
  });
  return entries.sort((a, b) => Math.abs(b.difference) - Math.abs(a.difference)).slice(0, MAX_PROFILE_VARIABLES);
}

function createProfileRow({ name, mean, overallMean, standardDeviation, difference }, maxDifference) {
  const createNumberCell = (...children) => createElement("td", { className: "n" }, ...children);
  const bar = createElement("span", { className: difference < 0 ? "bar negative" : "bar" });
  bar.style.setProperty("--fraction", Math.abs(difference) / maxDifference);
  const differenceText = `${difference <= -0.005 ? "−" : "+"}${Math.abs(difference).toFixed(2)}`;
  // Means far from zero, such as years, need more digits to differ.
  const digitCount = 4 + Math.min(Math.max(Math.floor(Math.log10(Math.abs(overallMean) / standardDeviation)) || 0, 0), 10);
  const meanCells = mean === undefined ? [] : [mean, overallMean].map((value) => createNumberCell(formatNumber(value, digitCount)));
  return createElement("tr", {}, createElement("td", {}, name), createNumberCell(differenceText, bar), ...meanCells);
}

function renderProfile(table, rows) {
  setText("count", rows.length ? `Selected: ${formatCount(rows.length)} of ${formatRowCount(table.rows.length)}.` : "No rows are selected. Drag across the plot, use Find, or click a legend entry.");
  getElement("profile").hidden = !rows.length;
  if (!rows.length) return;
  const scoreColumns = table.columns.filter((column) => !column.is_distance), scoreMeans = scoreColumns.map(({ values }) => computeMean(table, values, rows));
  setText("means", `Mean scores: ${scoreColumns.map(({ name }, index) => `${name}\u00a0${formatNumber(scoreMeans[index])}`).join(" · ")}`);
  const entries = computeProfile(table, rows, scoreMeans), maxDifference = Math.max(1, ...entries.map((entry) => Math.abs(entry.difference)));
  getElement("profile").querySelector("tbody")?.replaceChildren(...entries.map((entry) => createProfileRow(entry, maxDifference)));
}
