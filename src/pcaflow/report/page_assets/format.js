// Format numbers and rows as text.
const formatCount = (count) => count.toLocaleString("en");
const formatRowCount = (count) => `${formatCount(count)} ${count === 1 ? "row" : "rows"}`;

function formatNumber(value, digitCount = 4) {
  const rounded = Number(value.toPrecision(digitCount)), needsSeparators = Math.abs(rounded) >= 1e4 && Math.abs(rounded) < 1e15;
  return (needsSeparators ? rounded.toLocaleString("en", { maximumSignificantDigits: digitCount }) : String(rounded)).replace("-", "−");
}

// Return one line each for the row number, the first `labelCount` labels, and the values in `columns`.
function describeRow(table, row, labelCount, columns) {
  const labels = table.labels.slice(0, labelCount).map((label) => `${label.name}: ${(label.values[row] ?? "(missing)").slice(0, 80)}`);
  const values = [...new Set(columns)].map((column) => `${column.name}: ${formatNumber(column.values[row])}`);
  return [`Row ${table.rowNumbers[row]}`, ...labels, ...values];
}

// Strings in `children` become text nodes, so that users' text is never parsed as markup.
function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}
