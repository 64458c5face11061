// The search field and the verdict filter of the annotator table.
for (const table of document.querySelectorAll(".annotator-table")) {
  const section = table.closest("section");
  const [searchInput, verdictSelect, status] = section.querySelector(".toolbar").children;
  const rows = [...table.querySelectorAll("details")];

  const filterRows = () => {
    const query = searchInput.value.trim().toLowerCase();
    for (const row of rows) {
      const isMatch = row.querySelector(".name").textContent.toLowerCase().includes(query);
      row.hidden = !isMatch || !["", row.dataset.verdict].includes(verdictSelect.value);
    }
    status.textContent = `${formatCount(rows.filter((row) => !row.hidden).length)} shown`;
    table.scrollTop = 0;
  };

  searchInput.oninput = verdictSelect.oninput = filterRows;
  section.addEventListener("linkfollowed", (event) => {
    searchInput.value = "";
    verdictSelect.value = event.detail.verdict ?? "";
    filterRows();
  });
  filterRows();
}
