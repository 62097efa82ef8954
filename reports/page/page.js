// Draws the reports in #data. Their strings only ever become text nodes and attribute values.
(() => {
  "use strict";

  const data = JSON.parse(document.getElementById("data").textContent);
  const LEVELS = ["error", "warning", "note"];
  const TRAINING = {
    trains: "trains",
    never: "never trains",
    unknown: "may not train",
    frozen: "frozen",
    state: "not a weight",
  };
  const OPEN_FINDINGS = 5;
  const OPEN_ROWS = 40;
  const DEVICE_TONES = 4;
  const filter = { text: "", levels: new Set(LEVELS) };

  // Elements

  function fill(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
      else if (value !== false) node.setAttribute(name, value === true ? "" : value);
    }
    for (const child of children.flat(Infinity)) if (child) node.append(child);
    return node;
  }

  /** `html("p.one.two", {title: "x"}, "text")`. */
  function html(spec, attributes = {}, ...children) {
    const [tag, ...classes] = spec.split(".");
    const node = document.createElement(tag);
    node.classList.add(...classes);
    return fill(node, attributes, children);
  }

  const svg = (tag, attributes, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

  /** Builds its body when first opened, so that a page costs what it shows. */
  function folded(spec, summary, body, isOpen = false) {
    const node = html(`details${spec}`, {}, summary);
    let isBuilt = false;
    node.unfold = () => {
      if (!isBuilt) fill(node, {}, [body()]);
      isBuilt = node.open = true;
    };
    node.addEventListener("toggle", () => node.open && node.unfold());
    if (isOpen) node.unfold();
    return node;
  }

  // Words

  const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
  const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
  const placeOf = (place) => `${place.file}:${place.line}`;
  const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);

  /** What stands between backticks is code. */
  const prose = (text) =>
    text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? html("code", {}, part) : part));

  const rulePage = (text) =>
    text
      .split(/```\w*\n/)
      .map((part, i) =>
        i % 2 ? html("pre", {}, part) : part.split("\n\n").map((p) => html("p", {}, prose(p))),
      );

  function tally(findings) {
    const badges = LEVELS.map((level) => {
      const count = findings.filter((finding) => finding.level === level).length;
      return count > 0 && html(`span.badge.${level}`, {}, counted(count, level));
    });
    return findings.length > 0 ? badges : html("span.badge.clean", {}, "no findings");
  }

  // The source of a finding

  function excerpt({ file, lines: all }) {
    const matters = (line) => line.parts.length > 1 || line.parts[0].trim();
    const lines = all.slice(all.findIndex(matters), all.findLastIndex(matters) + 1);
    const code = lines.map((line) => line.parts.join("")).filter((text) => text.trim());
    const indent = Math.min(...code.map((text) => text.search(/\S/)));
    const rows = lines.map((line, i) => {
      const [before, marked, after] = line.parts;
      const style = `margin-left: ${Math.max(line.parts.join("").search(/\S/) - indent, 0)}ch`;
      const labels = (line.labels ?? []).map((label) => html("div.label", { style }, prose(label)));
      const hasCode = line.parts.some((part) => part.trim());
      return [
        i > 0 && line.number > lines[i - 1].number + 1 && html("tr.gap", {}, html("th", {}, "⋮")),
        html(
          line.isFault ? "tr.fault" : "tr",
          { "data-place": `${file}:${line.number}` },
          html("th", {}, String(line.number)),
          html(
            "td",
            {},
            before.slice(indent),
            marked && html("mark", {}, marked),
            after,
            line.isFault && !hasCode && html("i", {}, "The source is not here; see --source-root."),
            labels,
          ),
        ),
      ];
    });
    return html("div.source", {}, html("div.file", {}, file), html("table", {}, rows));
  }

  // The graph of a finding

  const BOX = { character: 6.8, line: 15, padding: 8, longest: 34 };

  const shortened = (text) =>
    text.length <= BOX.longest ? text : `${text.slice(0, 11)}…${text.slice(12 - BOX.longest)}`;

  /** Off the path, a step says less. */
  function linesOf(step, isOnPath) {
    const isOperation = step.kind === "operation";
    const name = isOperation && step.literals ? `${step.name} (${step.literals})` : step.name;
    const detail = isOperation ? step.place && `line ${step.place.line}` : step.name && step.kind;
    return [
      ["name", name || step.kind],
      ["range", step.range],
      ["detail", (isOnPath || !step.range) && [step.type, detail].filter(Boolean).join(" · ")],
    ]
      .filter(([, text]) => text)
      .map(([role, text]) => [role, shortened(text)]);
  }

  /** The tensors that one operation alone reads share a box, which keeps the graph narrow. */
  function boxOf(index, { steps, edges, path }) {
    const readers = edges.filter((edge) => edge.from === index);
    const isShared = steps[index].kind !== "operation" && !path.includes(index);
    return isShared && readers.length === 1 ? `operands of ${readers[0].to}` : `step ${index}`;
  }

  function layOut(slice) {
    const { steps, edges, path } = slice;
    const graph = new dagre.graphlib.Graph();
    graph.setGraph({ align: "UL", nodesep: 16, ranksep: 24, marginx: 6, marginy: 6 });
    steps.forEach((step, i) => {
      const box = graph.node(boxOf(i, slice)) ?? { index: i, members: [], lines: [] };
      box.members.push(step);
      box.lines.push(...linesOf(step, path.includes(i)));
      const longest = Math.max(...box.lines.map(([, text]) => text.length));
      box.width = longest * BOX.character + 2 * BOX.padding;
      box.height = box.lines.length * BOX.line + BOX.padding;
      graph.setNode(boxOf(i, slice), box);
    });
    for (const { from, to, skipped } of edges) {
      const isOnPath = path.includes(from) && path[path.indexOf(from) + 1] === to;
      const text = skipped > 0 ? counted(skipped, "more operation") : "";
      const size = text ? { width: text.length * BOX.character, height: 24, labelpos: "c" } : {};
      const label = { isOnPath, text, weight: isOnPath ? 20 : 1, ...size };
      graph.setEdge(boxOf(from, slice), boxOf(to, slice), label);
    }
    dagre.layout(graph);
    return graph;
  }

  function arrow({ points, isOnPath, text, x, y, width }) {
    const [before, tip] = points.slice(-2);
    const turn = (Math.atan2(tip.y - before.y, tip.x - before.x) * 180) / Math.PI;
    const curves = points.slice(1, -1).map((bend, i) => {
      const next = points[i + 2];
      return `Q${bend.x} ${bend.y} ${(bend.x + next.x) / 2} ${(bend.y + next.y) / 2}`;
    });
    return svg(
      "g",
      { class: `edge ${isOnPath ? "on-path" : ""} ${text ? "skips" : ""}` },
      svg("path", { d: `M${points[0].x} ${points[0].y}${curves.join("")}L${tip.x} ${tip.y}` }),
      svg("polygon", {
        points: "0,0 -7,-3.5 -7,3.5",
        transform: `translate(${tip.x} ${tip.y}) rotate(${turn})`,
      }),
      text && svg("rect", { x: x - width / 2, y: y - 9, width, height: 18 }),
      text && svg("text", { x, y: y + 4 }, text),
    );
  }

  function drawing(slice, pointAt) {
    const graph = layOut(slice);
    const boxes = graph.nodes().map((id) => {
      const { x, y, width, height, lines, index, members } = graph.node(id);
      const [step] = members;
      const roles = [
        "step",
        index === 0 && "fault",
        slice.path.includes(index) && "on-path",
        step.kind !== "operation" && "origin",
        step.isCut && "cut",
      ];
      const place = step.place && placeOf(step.place);
      const facts = members.flatMap((one) => [one.name, one.literals, one.range, one.type]);
      return svg(
        "g",
        {
          class: roles.filter(Boolean).join(" "),
          transform: `translate(${x} ${y - height / 2})`,
          onmouseenter: () => pointAt(place),
          onmouseleave: () => pointAt(null),
        },
        svg("title", {}, [...facts, step.module, place].filter(Boolean).join("\n")),
        svg("rect", { x: -width / 2, width, height, rx: step.kind === "operation" ? 5 : 14 }),
        lines.map(([role, text], n) => svg("text", { class: role, y: (n + 1) * BOX.line }, text)),
      );
    });
    const { width, height } = graph.graph();
    const picture = svg(
      "svg",
      {
        viewBox: `0 0 ${width} ${height}`,
        style: `max-width: ${width}px; min-width: ${0.75 * width}px`,
        role: "img",
        "aria-label": "The operations that lead to the finding",
      },
      graph.edges().map((edge) => arrow(graph.edge(edge))),
      boxes,
    );
    const hint = slice.steps.some((step) => step.isCut) ? " A dashed box has more inputs." : "";
    const caption = html("figcaption", {}, `The values that lead to the finding.${hint}`);
    return html("figure.graph", {}, html("div", {}, picture), caption);
  }

  // A finding

  function remarks(finding, showTensor) {
    const row = (term, ...text) => [html("dt", {}, term), html("dd", {}, text)];
    const names = () =>
      finding.tensors.map((name) => html("button.link", { onclick: () => showTensor(name) }, name));
    const count = html("summary", {}, counted(finding.tensors.length, "tensor"));
    const proof = finding.fixIsProved && html("span.badge.clean", {}, "proved safe");
    return html(
      "dl",
      {},
      finding.notes.map((note) => row("note", prose(note))),
      finding.evidence && row(finding.verdict, prose(finding.evidence)),
      finding.witness && row("witness", html("code", {}, finding.witness)),
      finding.fix && row("fix", prose(finding.fix), " ", proof),
      finding.tensors.length > 0 &&
        row("tensors", finding.tensors.length > 6 ? folded("", count, names) : names()),
    );
  }

  function card(finding, isOpen, showTensor) {
    const { place, module, calls, graph } = finding;
    const where = [
      place && placeOf(place),
      place?.function && `in ${place.function}`,
      module && `module ${module}`,
    ];
    const summary = html(
      "summary",
      {},
      html(`span.badge.${finding.level}`, {}, finding.level),
      html("span.message", {}, prose(finding.message)),
      html("span.tags", {}, `${finding.rule} · ${finding.verdict}`),
      html("span.where", {}, where.filter(Boolean).join("  ")),
    );
    const pointAt = (pointed) => {
      for (const row of node.querySelectorAll("tr[data-place]"))
        row.classList.toggle("pointed", row.dataset.place === pointed);
    };
    const stack = () =>
      html("pre", {}, calls.map((call) => `${placeOf(call)}  ${call.function}`).join("\n"));
    const help = () => html("div.help", {}, rulePage(data.rules[finding.rule]));
    const body = () =>
      html(
        "div.body",
        {},
        html(
          "div.words",
          {},
          finding.source.map(excerpt),
          remarks(finding, showTensor),
          calls.length > 1 && folded(".more", html("summary", {}, "Call stack"), stack),
          folded(".more", html("summary", {}, `About ${finding.rule}`), help),
        ),
        graph?.steps.length > 1 && drawing(graph, pointAt),
      );
    const node = folded(`.finding.${finding.level}`, summary, body, isOpen);
    return node;
  }

  // The module tree

  /** Each node lists the tensors below it. A tied one is below several, and counts once in each. */
  function treeOf(tensors) {
    const branch = (name, path) => ({ name, path, children: new Map(), tensors: new Set() });
    const root = branch("model", "");
    tensors.forEach((tensor, index) => {
      root.tensors.add(tensor);
      const names = tensor.names.length > 0 ? tensor.names : [`(no name) #${index}`];
      for (const name of names) {
        let node = root;
        for (const part of name.split(".")) {
          const path = node === root ? part : `${node.path}.${part}`;
          if (!node.children.has(part)) node.children.set(part, branch(part, path));
          node = node.children.get(part);
          node.tensors.add(tensor);
        }
      }
    });
    return root;
  }

  const homeOf = (tensor) => (tensor.moves ? tensor.device || "with the model" : "stays behind");
  const isAmiss = (tensor) => ["never", "unknown"].includes(tensor.training) || !tensor.moves;

  function moduleTree(tensors) {
    const root = treeOf(tensors);
    const homes = [...new Set(tensors.map(homeOf))].sort();
    const devices = homes.filter((home) => home !== "stays behind");
    const toneOf = (home) =>
      devices.includes(home) ? `device-${devices.indexOf(home) % DEVICE_TONES}` : "behind";
    const homeChip = (home) => html(`span.chip.${toneOf(home)}`, {}, home);

    function statesOf(held) {
      const counts = Object.keys(TRAINING)
        .map((state) => [state, held.filter((tensor) => tensor.training === state).length])
        .filter(([, count]) => count > 0);
      const weights = counts.filter(([state]) => state !== "state");
      return weights.length > 0 ? weights : counts;
    }

    function row(tag, name, node) {
      const held = [...node.tensors];
      const states = statesOf(held);
      const [only] = held;
      const others = only.names.filter((other) => other !== node.path);
      const tie = others.length > 0 ? `, tied to ${others.join(", ")}` : "";
      const about =
        node.children.size > 0 ? counted(held.length, "tensor") : `${only.kind} ${only.type}${tie}`;
      const tallied = ([state, count]) =>
        `${count} ${count > 1 ? TRAINING[state].replace("trains", "train") : TRAINING[state]}`;
      const words = states.length > 1 ? states.map(tallied).join(", ") : TRAINING[states[0][0]];
      const shares = states.map(([state, n]) => html(`span.${state}`, { style: `flex: ${n}` }));
      const own = homes.filter((home) => held.some((tensor) => homeOf(tensor) === home));
      return html(
        `${tag}.row.${states.length > 1 ? "mixed" : states[0][0]}`,
        { "data-path": node.path },
        html("span.name", { title: node.path }, name),
        html("span.about", { title: about }, about),
        html("span.size", { title: "elements" }, compact(sum(held, (tensor) => tensor.elements))),
        html("span.bar", {}, shares),
        html("span.training", {}, words),
        html("span.homes", {}, own.map(homeChip)),
      );
    }

    // Modules that hold several kinds of tensor start open, the outer ones first, while rows last.
    const open = new Set([root]);
    let rows = root.children.size;
    for (const node of open) {
      for (const child of node.children.values()) {
        const held = [...child.tensors];
        const isMixed =
          (held.some(isAmiss) && !held.every(isAmiss)) ||
          statesOf(held).length > 1 ||
          new Set(held.map(homeOf)).size > 1;
        const isWanted = isMixed || held.length > tensors.length / 2;
        if (isWanted && rows + child.children.size <= OPEN_ROWS) {
          open.add(child);
          rows += child.children.size;
        }
      }
    }

    function branch(start) {
      let node = start;
      let name = node.name;
      while (node !== root && node.children.size === 1) {
        [node] = node.children.values();
        name += `.${node.name}`;
      }
      if (node.children.size === 0) return row("div", name, node);
      const body = () => html("div.children", {}, [...node.children.values()].map(branch));
      return folded(".module", row("summary", name, node), body, open.has(node));
    }

    const view = html("div.tree", {}, branch(root));
    view.reveal = (name) => {
      // Opening a module adds its rows to this live list.
      for (const line of view.getElementsByClassName("row")) {
        const { path } = line.dataset;
        if (path === "" || name.startsWith(`${path}.`)) line.parentElement.unfold?.();
        line.classList.toggle("pointed", path === name);
      }
      view.querySelector(".pointed")?.scrollIntoView({ block: "center" });
    };
    return view;
  }

  // A model, and the page

  function matches(finding, model) {
    const { message, rule, module, place, tensors } = finding;
    const words = [message, rule, module, place && placeOf(place), model.target, ...tensors];
    return filter.levels.has(finding.level) && words.join("\n").toLowerCase().includes(filter.text);
  }

  const shownOf = (model) => model.findings.filter((finding) => matches(finding, model));
  const list = (items) => html("ul", {}, items.map((item) => html("li", {}, prose(item))));

  function modelView(model) {
    const tree = model.tensors.length > 0 && moduleTree(model.tensors);
    const shown = shownOf(model);
    const cards = shown.map((finding, i) =>
      card(
        finding,
        i === 0 || (i < OPEN_FINDINGS && finding.level !== "note"),
        (name) => tree && tree.reveal(name),
      ),
    );
    const hidden = model.findings.length - shown.length;
    const unmodelled = model.unmodelled.map((name) => `\`${name}\``).join(", ");
    const coverage = [
      model.inBaseline > 0 ? `${model.inBaseline} in the baseline; ` : "",
      model.ignored > 0 ? `${model.ignored} ignored by comment; ` : "",
      model.proved.toLocaleString("en"),
      ` of ${counted(model.risky, "risky operation")} proved safe; `,
      prose(unmodelled ? `no model for ${unmodelled}` : "every operator modelled"),
    ];
    const legend = Object.entries(TRAINING).map(([state, words]) =>
      html("span", {}, html("span.bar", {}, html(`span.${state}`)), words),
    );
    return [
      html("h1", {}, model.target),
      html("p.totals", {}, tally(model.findings), html("span", {}, coverage)),
      model.notices.length > 0 && html("div.notices", {}, list(model.notices)),
      cards,
      hidden > 0 && html("p.hidden", {}, `The filter hides ${counted(hidden, "finding")}.`),
      tree && html("div.heading", {}, html("h2", {}, "Modules"), html("div.legend", {}, legend)),
      tree,
      html("h2", {}, "Assumptions"),
      list(model.assumptions),
    ];
  }

  // A report lists its worst finding first.
  const worst = ({ findings: [first] }) => (first ? LEVELS.indexOf(first.level) : LEVELS.length);
  const models = [...data.models].sort((a, b) => worst(a) - worst(b));
  const menu = html("nav", { "aria-label": "Models" });
  const main = html("main");
  let [current] = models;

  function draw() {
    const isFiltered = filter.text !== "" || filter.levels.size < LEVELS.length;
    const isNamed = (model) => filter.text && model.target.toLowerCase().includes(filter.text);
    const listed = models.filter((m) => !isFiltered || shownOf(m).length > 0 || isNamed(m));
    if (listed.length > 0 && !listed.includes(current)) [current] = listed;
    menu.replaceChildren(
      ...listed.map((model) =>
        html(
          "button",
          {
            onclick: (event) => choose(model, event.currentTarget),
            "aria-current": String(model === current),
          },
          html("span.target", {}, model.target),
          html("span", {}, tally(model.findings)),
        ),
      ),
    );
    drawModel();
  }

  function drawModel() {
    main.replaceChildren();
    fill(main, {}, [current && modelView(current)]);
  }

  function choose(model, button) {
    current = model;
    for (const other of menu.children) other.setAttribute("aria-current", other === button);
    drawModel();
    scrollTo(0, 0);
  }

  function controls(findings) {
    const switches = LEVELS.map((level) => {
      const count = findings.filter((finding) => finding.level === level).length;
      const onchange = (event) => {
        filter.levels[event.target.checked ? "add" : "delete"](level);
        draw();
      };
      const box = html("input", { type: "checkbox", checked: true, onchange });
      return count > 0 && html(`label.badge.${level}`, {}, box, counted(count, level));
    });
    const oninput = (event) => {
      filter.text = event.target.value.trim().toLowerCase();
      draw();
    };
    const placeholder = "Filter by rule, file, module or tensor";
    const search = { type: "search", placeholder, "aria-label": placeholder, oninput };
    return [switches, html("input", search)];
  }

  const findings = models.flatMap((model) => model.findings);
  const failures = data.failures.length > 0 && [
    html("strong", {}, `${counted(data.failures.length, "model")} could not be checked`),
    list(data.failures),
  ];
  const modelCount = models.length > 1 && ` · ${counted(models.length, "model")}`;
  const page = html(
    "div",
    {},
    html(
      "header",
      {},
      html("strong", {}, "torchvet"),
      html("span.version", {}, data.version, modelCount),
      findings.length > 1 && controls(findings),
    ),
    failures && html("div.failures", {}, failures),
    html("div.columns", {}, models.length > 1 && menu, main),
  );
  draw();
  document.getElementById("plain").replaceWith(page);

  // In a notebook, the frame around the page takes the page's height.
  const frame = window.frameElement;
  if (frame) {
    document.body.classList.add("framed");
    new ResizeObserver(() => (frame.style.height = `${page.offsetHeight + 1}px`)).observe(page);
  }
})();
