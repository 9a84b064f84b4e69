// The Find box. Its matches are the selection, and one of them is the current row.
function createSearch(store, getSelectedRows, scorePlot, countyMap) {
  const { state } = store, input = getElement("search");
  const getQuery = () => (state.selection?.[0] === "find" ? String(state.selection[1]) : "");

  function showMatch(matchIndex) {
    const matches = getSelectedRows();
    scorePlot.showCurrentRow(matches[matchIndex % matches.length] ?? null);
    countyMap?.showCurrentCounty(matches.length ? state.county : countyMap.findCounty(getQuery())); // a county may have no rows
    store.flush();
  }

  input.addEventListener("input", () => {
    store.update({ selection: input.value ? ["find", input.value] : null });
    showMatch(0);
  });
  input.form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (getQuery()) showMatch(getSelectedRows().indexOf(state.point) + 1);
  });

  function render(matches) {
    if (input.value !== getQuery()) input.value = getQuery();
    const matchNumber = matches.indexOf(state.point) + 1;
    const positionNote = matches.length > 1 ? `${matchNumber ? ` This is number ${formatCount(matchNumber)}.` : ""} Enter goes to the next.` : "";
    setText("found", getQuery().trim() ? `Found ${formatRowCount(matches.length)}.${positionNote}` : "");
  }

  return { render };
}
