const report = JSON.parse(document.getElementById("data").textContent);

async function drawCharts() {
  for (const holder of document.querySelectorAll(".chart")) {
    await new Promise((resume) => setTimeout(resume)); // lets the page paint and scroll meanwhile
    const { data, layout } = report.charts[holder.dataset.chart];
    // On a touch screen, a chart that zooms would catch the finger that scrolls the page.
    if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
    await Plotly.newPlot(holder, data, layout, { displayModeBar: false, responsive: true });
  }
}

for (const button of document.querySelectorAll(".code button")) {
  button.addEventListener("click", async () => {
    const code = button.previousElementSibling;
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // browsers keep the clipboard from pages on plain HTTP
    }
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
}
drawCharts().then(() => document.body.classList.add("ready"));
