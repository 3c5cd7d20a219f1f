// Until a scope is moved it shows the counts at its own thresholds, which are the headline's.
function addSlider({ stops, pictures, scopes, rest, endsInCut }) {
  const section = document.getElementById("threshold");
  const [range, choice] = [section.querySelector("input"), section.querySelector("select")];
  const [all] = scopes;
  const moved = new Map(); // the position of a stop, by scope
  const chosen = () => scopes[choice?.selectedIndex ?? 0];
  const countsAt = (scope, stop) => (stop === undefined ? scope.own : [scope.found[stop], scope.false[stop]]);
  const movedClasses = () => [...moved].filter(([scope]) => scope !== all);

  function countsOf(scope) {
    if (scope !== all) return countsAt(scope, moved.get(scope) ?? moved.get(all));
    let total = countsAt(all, moved.get(all));
    for (const [each, stop] of movedClasses()) {
      const [was, is] = [countsAt(each, moved.get(all)), countsAt(each, stop)];
      total = total.map((count, at) => count + is[at] - was[at]);
    }
    return total;
  }

  function code() {
    if (!moved.size) return "# The recipe has these thresholds already.";
    const common = stops[moved.get(all)];
    const entries = movedClasses().map(([scope, stop]) => `${scope.label}: ${stops[stop]}`);
    const table = `{${[common === undefined ? rest : `"default": ${common}`, ...entries].join(", ")}}`;
    return `recipe = recipe${endsInCut ? ".uncut()" : ""}.replace(thresholds=${entries.length ? table : common})`;
  }

  function show() {
    const scope = chosen();
    const [found, wrong] = countsOf(scope);
    const stop = moved.get(scope) ?? moved.get(all);
    const threshold = stop === undefined ? scope.threshold : stops[stop];
    const differs = threshold === null || (scope === all && movedClasses().length > 0);
    const perPicture = (count) => `${Number((count / pictures).toPrecision(3))} a picture`;
    const texts = {
      threshold: differs ? "by class" : threshold,
      precision: found + wrong ? (found / (found + wrong)).toFixed(3) : "–",
      recall: (found / scope.targets).toFixed(3),
      misses: (scope.targets - found).toLocaleString("en"),
      missRate: perPicture(scope.targets - found),
      false: wrong.toLocaleString("en"),
      falseRate: perPicture(wrong),
      code: code(),
    };
    for (const place of section.querySelectorAll("[data-shows]")) place.textContent = texts[place.dataset.shows];
    // Without one threshold, the handle rests where as many targets are found.
    const near = (value, at) => (threshold === null ? scope.found[at] <= found : value >= threshold);
    range.value = stop ?? (stops.some(near) ? stops.findIndex(near) : range.max);
    range.setAttribute("aria-valuetext", texts.threshold);
  }

  range.max = stops.length - 1;
  range.addEventListener("input", () => {
    if (chosen() === all) moved.clear();
    moved.set(chosen(), range.valueAsNumber);
    show();
  });
  choice?.addEventListener("change", show);
  section.querySelector(".reset").addEventListener("click", () => {
    moved.clear();
    show();
  });
  show();
}

addSlider(report.slider);
