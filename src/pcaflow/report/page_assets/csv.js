// Export rows with their labels and scores as CSV.
function createCsvBlob(table, rows) {
  // A spreadsheet evaluates a cell that starts like a formula, unless it is prefixed with an apostrophe.
  const escapeFormula = (text) => (/^(?:[=@\t\r]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?$))/.test(text) ? `'${text}` : text);
  const quoteField = (text) => (/[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const formatText = (text) => quoteField(escapeFormula(text ?? ""));
  const roundValue = (value) => (table.isFloat64 ? value : Number(value.toPrecision(7)));
  const header = [...table.labels.map((label) => label.header), "row", ...table.columns.map((column) => column.header)];
  const records = rows.map((row) => [
    ...table.labels.map((label) => formatText(label.values[row])),
    table.rowNumbers[row],
    ...table.columns.map((column) => roundValue(column.values[row])),
  ]);
  return new Blob([header.map(formatText), ...records].map((record) => `${record.join(",")}\n`), { type: "text/csv" });
}

// Make a click on `link` download the rows that `getRows` then returns.
function addCsvDownload(link, table, getRows) {
  link.addEventListener("click", () => {
    URL.revokeObjectURL(link.href);
    link.href = URL.createObjectURL(createCsvBlob(table, getRows()));
  });
}
