// Behavior shared by all pages: table sorting, scroll hints, download links, and expanding details for print.
(() => {
  const PNG_DPI = 300, CSS_DPI = 96;
  const selectAll = (selector) => [...document.querySelectorAll(selector)];
  document.body.classList.add("with-script");

  // Toggle the sort direction of the column under `headerCell`. Rows with an empty cell always go last.
  function sortByColumn(headerCell) {
    const table = headerCell.closest("table");
    const direction = headerCell.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const cell of table.querySelectorAll("th")) cell.removeAttribute("aria-sort");
    headerCell.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const getText = (row) => row.cells[headerCell.cellIndex].textContent;
    const getNumber = (row) => parseFloat(getText(row).replace(/[,<\s]/g, "").replaceAll("−", "-"));
    const compareRows = headerCell.classList.contains("n")
      ? (a, b) => getNumber(a) - getNumber(b)
      : (a, b) => getText(a).localeCompare(getText(b), "en", { numeric: true });
    const rows = [...table.tBodies[0].rows];
    const sortedRows = rows.filter(getText).sort((a, b) => direction * compareRows(a, b));
    table.tBodies[0].append(...sortedRows, ...rows.filter((row) => !getText(row)));
  }

  for (const headerCell of selectAll(".scroll th").filter((cell) => cell.textContent)) {
    const button = Object.assign(document.createElement("button"), { textContent: headerCell.textContent, title: "Sort" });
    button.addEventListener("click", () => sortByColumn(headerCell));
    headerCell.replaceChildren(button);
  }

  const overflowObserver = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      const directions = [];
      if (target.scrollWidth > target.clientWidth + 1) directions.push("sideways →");
      if (target.scrollHeight > target.clientHeight + 1) directions.push("down ↓");
      target.previousElementSibling.textContent = directions.length ? `Scroll for more: ${directions.join(", ")}` : "";
    }
  });
  for (const container of selectAll(".scroll")) {
    container.before(Object.assign(document.createElement("div"), { className: "cue" }));
    overflowObserver.observe(container);
  }

  // Each file is embedded once. SVG links reuse the figure's image, and other links forward to the Downloads entry.
  for (const link of selectAll("a[data-svg-figure]")) {
    link.href = document.querySelector(`#figure-${link.dataset.svgFigure} img`).src;
    link.download = `${link.dataset.svgFigure}.svg`;
  }
  for (const link of selectAll("a[data-redrawn]")) {
    link.addEventListener("click", () => {
      const image = document.querySelector(`#figure-${link.dataset.redrawn} img`);
      const [width, height] = [image.naturalWidth, image.naturalHeight].map((pixels) => Math.round((pixels * PNG_DPI) / CSS_DPI));
      const canvas = Object.assign(document.createElement("canvas"), { width, height });
      canvas.getContext("2d").drawImage(image, 0, 0, width, height);
      Object.assign(link, { href: canvas.toDataURL(), download: `${link.dataset.redrawn}.png` });
    });
  }
  for (const fileLink of selectAll(".files a")) {
    const entry = document.getElementById(fileLink.hash.slice(1));
    const downloadLink = entry.querySelector("a");
    if (entry.classList.contains("cut")) fileLink.append(downloadLink ? " (cut)" : " (not in this page)");
    if (!downloadLink) continue;
    fileLink.addEventListener("click", (event) => {
      event.preventDefault();
      downloadLink.click();
    });
  }

  // A page copied out of its results directory has no index.html in the parent directory.
  const indexLink = document.getElementById("index-link");
  if (indexLink && !decodeURIComponent(location.pathname).endsWith(`/${indexLink.dataset.directory}/report.html`)) indexLink.remove();

  let collapsedDetails = [];
  addEventListener("beforeprint", () => {
    collapsedDetails.push(...selectAll("details:not([open])"));
    for (const details of collapsedDetails) details.open = true;
  });
  addEventListener("afterprint", () => {
    for (const details of collapsedDetails) details.open = false;
    collapsedDetails = [];
  });
})();
