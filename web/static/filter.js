// Hides the cases that do not hold the typed text.
const input = document.querySelector("#filter");
const cases = [...document.querySelectorAll(".verdicts tbody")];
const noMatch = document.querySelector("#no-match");

function filter() {
  const wanted = input.value.trim().toLowerCase();
  for (const rows of cases) {
    rows.hidden = !rows.textContent.toLowerCase().includes(wanted);
  }
  noMatch.hidden = cases.some((rows) => !rows.hidden);
}

input.hidden = cases.length === 0;
input.addEventListener("input", filter);
