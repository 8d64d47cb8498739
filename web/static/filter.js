// Hides the cases that do not hold the typed text.
const input = document.querySelector("#filter");
const cases = document.querySelectorAll(".verdicts tbody");

input.hidden = false;
input.addEventListener("input", () => {
  const wanted = input.value.trim().toLowerCase();
  for (const rows of cases) {
    rows.hidden = !rows.textContent.toLowerCase().includes(wanted);
  }
});
