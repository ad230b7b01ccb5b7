// Shows one case's meshes side by side, and turns them together.
const dialog = document.querySelector("dialog");
const [panels, choices] = [".panels", ".choices"].map((name) => dialog.querySelector(name));
const MOST_SCENES = 12; // a browser keeps only about 16 WebGL contexts
const START = { eye: { x: 0, y: 0, z: 1.9 }, up: { x: 0, y: 1, z: 0 }, center: { x: 0, y: 0, z: 0 } };
let camera = START;

async function columns(text, Type) {
  const packed = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
  const stream = packed.stream().pipeThrough(new DecompressionStream("deflate"));
  const values = Array.from(new Type(await new Response(stream).arrayBuffer()));
  return [0, 1, 2].map((n) => values.slice((n * values.length) / 3, ((n + 1) * values.length) / 3));
}

async function traceOf(figure) {
  const stored = await columns(figure.dataset.vertices, Int16Array);
  const [x, y, z] = stored.map((axis) => axis.map((step) => step / dialog.dataset.stepsPerUnit));
  const [i, j, k] = await columns(figure.dataset.faces, Int32Array);
  const color = "#9db4d3";
  if (!i.length) return { type: "scatter3d", mode: "markers", x, y, z, marker: { size: 1.5, color: "#44608a" } };
  const lighting = { ambient: 0.45, diffuse: 0.7, specular: 0.1, facenormalsepsilon: 0, vertexnormalsepsilon: 0 };
  const lightposition = { x: -3e4, y: 5e4, z: 1e5 };
  return { type: "mesh3d", x, y, z, i, j, k, color, flatshading: true, lighting, lightposition };
}

function scenes() {
  return [...panels.querySelectorAll(".js-plotly-plot")];
}

async function draw(figure, panel) {
  const scene = Object.assign(document.createElement("div"), { className: "scene" });
  panel.querySelector("img").replaceWith(scene);
  const axis = { range: [-1, 1], visible: false };
  const space = { xaxis: axis, yaxis: { ...axis }, zaxis: { ...axis }, aspectratio: { x: 2, y: 2, z: 2 } };
  const layout = {
    margin: { l: 0, r: 0, t: 0, b: 0 },
    scene: { ...space, camera: structuredClone(camera), dragmode: "orbit", hovermode: false },
  };
  await Plotly.newPlot(scene, [await traceOf(figure)], layout, { displayModeBar: false, responsive: true });
  for (const name of ["plotly_relayouting", "plotly_relayout"]) scene.on(name, (change) => follow(scene, change));
}

function follow(leader, change) {
  if (!change["scene.camera"] || change["scene.camera"].followed) return;
  camera = change["scene.camera"];
  for (const scene of scenes()) {
    if (scene !== leader) Plotly.relayout(scene, { "scene.camera": { ...structuredClone(camera), followed: true } });
  }
}

async function show(figures) {
  scenes().forEach(Plotly.purge);
  const copies = figures.map((figure) => figure.cloneNode(true));
  panels.replaceChildren(...copies);
  for (const [n, figure] of figures.entries()) {
    if ("vertices" in figure.dataset && copies[n].isConnected) await draw(figure, copies[n]);
  }
}

// With more rows than can be shown at once, the reader chooses. The truth is the last.
function offer(figures) {
  const chosen = new Set([...figures.slice(0, -1).slice(0, MOST_SCENES - 1), figures.at(-1)]);
  const labels = figures.map((figure) => {
    const box = Object.assign(document.createElement("input"), { type: "checkbox", checked: chosen.has(figure) });
    box.onchange = () => {
      box.checked &&= chosen.size < MOST_SCENES;
      chosen[box.checked ? "add" : "delete"](figure);
      show(figures.filter((each) => chosen.has(each)));
    };
    const label = document.createElement("label");
    label.append(box, figure.querySelector("figcaption").firstChild.textContent);
    return label;
  });
  choices.replaceChildren(...(figures.length > MOST_SCENES ? labels : []));
  show(figures.filter((each) => chosen.has(each)));
}

for (const button of document.querySelectorAll(".case button")) {
  button.onclick = () => {
    camera = START;
    dialog.querySelector("span").textContent = button.previousElementSibling.textContent;
    dialog.showModal();
    offer([...button.closest(".case").querySelectorAll("figure")]);
  };
}
dialog.onclose = () => show([]);
