// Resolve a search or a selection to its rows.

// Return the rows with a label or row number equal to `text`, ignoring case. If there are none, match substrings.
// Exact matches exclude the others, so that "male" does not select "female".
function findRows(table, text) {
  const query = text.trim().toLowerCase();
  if (!query) return [];
  table.lowercaseLabels ??= table.labels.map((label) => label.values.map((value) => value?.toLowerCase() ?? ""));
  const rowNumber = Number(/^(?:row\s*)?(\d+)$/.exec(query)?.[1]);
  const predicates = [
    (row) => table.lowercaseLabels.some((values) => values[row] === query),
    (row) => table.rowNumbers[row] === rowNumber,
    (row) => table.lowercaseLabels.some((values) => values[row].includes(query)),
  ];
  for (const isMatch of predicates) {
    const matches = table.rows.filter(isMatch);
    if (matches.length) return matches;
  }
  return [];
}

// `selection` is null or [type, ...parameters], which is short enough for a URL however many rows it selects.
function resolveSelection(table, selection) {
  const [type, ...parameters] = selection ?? [];
  switch (type) {
    case "find":
      return findRows(table, String(parameters[0]));
    case "county":
      return table.rows.filter((row) => table.countyIndices?.[row] === parameters[0]);
    case "group": {
      const grouping = table.groupings.find(({ key }) => key === parameters[0]), group = grouping?.names.indexOf(parameters[1]);
      return grouping ? table.rows.filter((row) => grouping.getGroup(row) === group) : [];
    }
    case "box": {
      const [x, y] = parameters.slice(0, 2).map((name) => table.columns.find(({ header }) => header === name));
      return x && y && isViewport(parameters[2]) ? table.rows.filter((row) => isInViewport(parameters[2], x.values[row], y.values[row])) : [];
    }
    default:
      return [];
  }
}
