// Decode the data that report/explorer.py embeds in the page. Everywhere, a `row` is an index into these arrays.
function decodeBase64(base64) {
  const binary = atob(base64), bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

function decodeJson(base64) {
  return new Response(new Blob([decodeBase64(base64)]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// Add `values` to each of `columns`. `base64` holds them column by column, divided by the column's `unit`.
function decodeColumns(columns, base64, ArrayType) {
  const storedValues = new ArrayType(decodeBase64(base64).buffer), rowCount = storedValues.length / columns.length;
  return columns.map((column, index) => ({
    ...column,
    values: Float64Array.from(storedValues.subarray(index * rowCount, (index + 1) * rowCount), (value) => value * column.unit),
  }));
}

// Each group code is one character: "A" for the first group, "B" for the second, and so on.
const decodeGrouping = (grouping) => ({ ...grouping, getGroup: (index) => grouping.codes.charCodeAt(index) - 65 });

async function decodeTable(payload) {
  const { row_numbers: rowNumbers, labels, groupings, weights, county_indices: countyIndices } = await decodeJson(payload.row_metadata);
  return {
    rowNumbers,
    labels,
    weights,
    countyIndices,
    rows: [...rowNumbers.keys()],
    groupings: groupings.map(decodeGrouping),
    columns: decodeColumns(payload.columns, payload.values, payload.is_float64 ? Float64Array : Float32Array),
    variables: decodeColumns(payload.profile.variables, payload.profile.values, Float32Array),
    isFloat64: payload.is_float64,
  };
}
