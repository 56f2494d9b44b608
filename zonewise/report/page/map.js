// The report's map: zones or a raster on a canvas, with layers, a legend and values on click.
(async () => {
  "use strict";
  const byId = (id) => document.getElementById(id);
  const canvas = byId("map-canvas");
  const context = canvas.getContext("2d");
  const DOT = 3; // Zones under this many CSS pixels are drawn as squares, not outlines.

  function element(tag, text, className) {
    const node = document.createElement(tag);
    if (text !== undefined) node.textContent = text;
    if (className) node.className = className;
    return node;
  }

  // Reading the data

  async function inflate(base64) {
    const text = atob(base64);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
    return new Uint8Array(await new Response(stream).arrayBuffer());
  }

  async function unpack(node) {
    if (node === null || typeof node !== "object") return node;
    if (!node.packed) {
      await Promise.all(Object.keys(node).map(async (key) => (node[key] = await unpack(node[key]))));
      return node;
    }
    const bytes = await inflate(node.data);
    if (node.packed === "text") return JSON.parse(new TextDecoder().decode(bytes));
    const n = bytes.length / 4;
    const words = new Int32Array(n);
    for (let i = 0; i < n; i++) {
      words[i] = bytes[i] | (bytes[n + i] << 8) | (bytes[2 * n + i] << 16) | (bytes[3 * n + i] << 24);
    }
    if (node.packed === "float") return new Float32Array(words.buffer);
    return words.map((word) => (word >>> 1) ^ -(word & 1));
  }

  function offsets(counts) {
    const starts = new Int32Array(counts.length + 1);
    counts.forEach((count, i) => (starts[i + 1] = starts[i] + count));
    return starts;
  }

  function prepare(zones) {
    const positions = (moves, origin) =>
      Float64Array.from(offsets(moves).subarray(1)).map((steps) => origin + steps * zones.step);
    zones.x = positions(zones.dx, zones.origin[0]);
    zones.y = positions(zones.dy, zones.origin[1]);
    zones.firstRing = offsets(zones.ringsPerZone);
    zones.firstPoint = offsets(zones.ringLengths);
    zones.count = zones.ids.length;
    zones.boxes = new Float64Array(4 * zones.count);
    zones.box = [Infinity, Infinity, -Infinity, -Infinity];
    const grow = (box, x, y) => {
      if (x < box[0]) box[0] = x;
      if (y < box[1]) box[1] = y;
      if (x > box[2]) box[2] = x;
      if (y > box[3]) box[3] = y;
    };
    for (let zone = 0; zone < zones.count; zone++) {
      const box = [Infinity, Infinity, -Infinity, -Infinity];
      const end = zones.firstPoint[zones.firstRing[zone + 1]];
      for (let p = zones.firstPoint[zones.firstRing[zone]]; p < end; p++) grow(box, zones.x[p], zones.y[p]);
      zones.boxes.set(box, 4 * zone);
      grow(zones.box, box[0], box[1]);
      grow(zones.box, box[2], box[3]);
    }
  }

  const { zones, grid, layers, noValue } = await unpack(JSON.parse(byId("map-data").textContent));
  if (zones) prepare(zones);
  const { box: extent, metresPerUnit } = grid || zones;

  // Drawing

  const picture = document.createElement("canvas"); // The last full drawing, moved while panning.
  const cells = document.createElement("canvas");
  const view = { x: 0, y: 0, scale: 1 }; // The centre, and device pixels per unit.
  let drawnView, layer, colours, pixels, fitScale, timer;
  let ratio = 1, selected = -1, only = null, drawingMs = 0;

  const screenX = (x) => (x - view.x) * view.scale + canvas.width / 2;
  const screenY = (y) => (view.y - y) * view.scale + canvas.height / 2;
  const planeX = (x) => (x - canvas.width / 2) / view.scale + view.x;
  const planeY = (y) => view.y - (y - canvas.height / 2) / view.scale;

  function outline(zone) {
    const path = new Path2D();
    for (let ring = zones.firstRing[zone]; ring < zones.firstRing[zone + 1]; ring++) {
      const start = zones.firstPoint[ring], end = zones.firstPoint[ring + 1];
      const x = screenX(zones.x[start]), y = screenY(zones.y[start]);
      if (end - start === 1) path.arc(x, y, (zones.count > 2000 ? 3 : 4) * ratio, 0, 2 * Math.PI);
      else path.moveTo(x, y);
      for (let p = start + 1; p < end; p++) path.lineTo(screenX(zones.x[p]), screenY(zones.y[p]));
      path.closePath();
    }
    return path;
  }

  const shade = (item) => (layer && (only === null || layer.bins[item] === only) ? layer.bins[item] + 1 : 0);

  function drawZones(pen) {
    const { width, height } = canvas, boxes = zones.boxes, visible = [];
    const left = planeX(-8), right = planeX(width + 8), top = planeY(-8), bottom = planeY(height + 8);
    for (let zone = 0, b = 0; zone < zones.count; zone++, b += 4) {
      if (boxes[b] <= right && boxes[b + 2] >= left && boxes[b + 1] <= top && boxes[b + 3] >= bottom) visible.push(zone);
    }
    // Over a raster the zones are samples, drawn hollow so that the surface shows.
    if (grid) {
      pen.lineWidth = (visible.length > 2000 ? 0.3 : 1) * ratio;
      pen.strokeStyle = "#fff";
      pen.fillStyle = "rgba(0, 0, 0, 0.3)";
      for (const path of visible.map(outline)) pen.fill(path), pen.stroke(path);
      return;
    }
    const crowded = visible.length > 20000;
    const least = (crowded ? 1 : DOT) * ratio, smallest = (crowded ? 3 * DOT : DOT) * ratio;
    const image = pen.createImageData(width, height), words = new Uint32Array(image.data.buffer);
    const large = [];
    // Zones without a value go first, so that they hide none that has one.
    for (const zone of [...visible.filter((z) => !shade(z)), ...visible.filter(shade)]) {
      const b = 4 * zone;
      const w = (boxes[b + 2] - boxes[b]) * view.scale, h = (boxes[b + 3] - boxes[b + 1]) * view.scale;
      if (Math.max(w, h) > smallest || (w + h === 0 && !crowded)) {
        large.push(zone);
        continue;
      }
      const x = screenX(boxes[b]) + w / 2, y = screenY(boxes[b + 3]) + h / 2;
      const floor = w + h === 0 ? 2 * ratio : least, halfW = Math.max(w, floor) / 2, halfH = Math.max(h, floor) / 2;
      const x0 = Math.max(0, Math.round(x - halfW)), x1 = Math.min(width, Math.round(x + halfW));
      const y1 = Math.min(height, Math.round(y + halfH)), word = pixels[shade(zone)];
      for (let row = Math.max(0, Math.round(y - halfH)); row < y1; row++) {
        for (let column = x0; column < x1; column++) words[row * width + column] = word;
      }
    }
    pen.putImageData(image, 0, 0);
    pen.lineWidth = 0.6 * ratio;
    pen.lineJoin = "round";
    pen.strokeStyle = "rgba(20, 30, 40, 0.35)";
    for (const zone of large) {
      const path = outline(zone);
      pen.fillStyle = colours[shade(zone)];
      pen.fill(path, "evenodd");
      if (large.length < 6000) pen.stroke(path);
    }
  }

  function paintCells() {
    cells.width = grid.columns;
    cells.height = grid.rows;
    const image = new ImageData(grid.columns, grid.rows), words = new Uint32Array(image.data.buffer);
    for (let cell = 0; cell < words.length; cell++) if (layer.bins[cell] >= 0) words[cell] = pixels[shade(cell)];
    cells.getContext("2d").putImageData(image, 0, 0);
  }

  function draw() {
    const started = performance.now();
    picture.width = canvas.width;
    picture.height = canvas.height;
    const pen = picture.getContext("2d");
    if (grid) {
      const [left, bottom, right, top] = grid.box;
      pen.imageSmoothingEnabled = false;
      pen.drawImage(cells, screenX(left), screenY(top), (right - left) * view.scale, (top - bottom) * view.scale);
    }
    if (zones) drawZones(pen);
    drawnView = { ...view };
    present();
    drawingMs = performance.now() - started;
    canvas.dataset.drawnInMs = drawingMs.toFixed(0);
    canvas.setAttribute("aria-busy", "false");
  }

  function present() {
    const zoom = view.scale / drawnView.scale, w = picture.width * zoom, h = picture.height * zoom;
    context.clearRect(0, 0, canvas.width, canvas.height);
    context.drawImage(picture, screenX(drawnView.x) - w / 2, screenY(drawnView.y) - h / 2, w, h);
    if (selected >= 0) {
      const path = outline(selected);
      context.lineJoin = "round";
      for (const [colour, width] of [["#fff", 5], ["#111", 2]]) {
        context.strokeStyle = colour;
        context.lineWidth = width * ratio;
        context.stroke(path);
      }
    }
    if (metresPerUnit) {
      const perPixel = (metresPerUnit * ratio) / view.scale, power = 10 ** Math.floor(Math.log10(130 * perPixel));
      const metres = [5, 2, 1].map((f) => f * power).find((length) => length <= 130 * perPixel) || power;
      byId("map-scale").style.width = `${(100 * ratio * metres) / perPixel / canvas.width}%`;
      byId("map-scale").textContent = metres >= 1000 ? `${metres / 1000} km` : `${+metres.toPrecision(1)} m`;
    }
  }

  function moved() {
    canvas.setAttribute("aria-busy", "true");
    present();
    clearTimeout(timer);
    timer = setTimeout(draw, drawingMs < 25 ? 0 : 150);
  }

  // Moving

  function frame([left, bottom, right, top], fill) {
    view.x = (left + right) / 2;
    view.y = (bottom + top) / 2;
    const scale = fill * Math.min(canvas.width / (right - left), canvas.height / (top - bottom));
    view.scale = Number.isFinite(scale) ? scale : 30 * (fitScale || 1);
  }

  function zoom(factor, x = canvas.width / 2, y = canvas.height / 2) {
    const anchorX = planeX(x), anchorY = planeY(y);
    view.scale = Math.min(Math.max(view.scale * factor, fitScale / 2), fitScale * 1e6);
    view.x += anchorX - planeX(x);
    view.y += anchorY - planeY(y);
    moved();
  }

  function pan(x, y) {
    view.x -= x / view.scale;
    view.y += y / view.scale;
    moved();
  }

  function resize() {
    if (!canvas.clientWidth) return;
    const before = { ...view, zoom: view.scale / fitScale };
    ratio = Math.min(window.devicePixelRatio || 1, 2);
    canvas.width = Math.round(canvas.clientWidth * ratio);
    canvas.height = Math.round(canvas.clientHeight * ratio);
    frame(extent, 0.94);
    fitScale = view.scale;
    if (drawnView) Object.assign(view, { x: before.x, y: before.y, scale: fitScale * before.zoom });
    draw();
  }

  // Values on click

  function zoneAt(x, y) {
    const px = planeX(x), py = planeY(y), reach = (6 * ratio) / view.scale, boxes = zones.boxes;
    let nearest = -1, least = reach, inside = -1;
    for (let zone = 0, b = 0; zone < zones.count; zone++, b += 4) {
      if (px < boxes[b] - reach || px > boxes[b + 2] + reach || py < boxes[b + 1] - reach || py > boxes[b + 3] + reach) continue;
      const distance = Math.hypot(px - (boxes[b] + boxes[b + 2]) / 2, py - (boxes[b + 1] + boxes[b + 3]) / 2);
      if (distance < least) [nearest, least] = [zone, distance];
      if (boxes[b + 2] > boxes[b] && context.isPointInPath(outline(zone), x, y, "evenodd")) inside = zone;
    }
    return inside >= 0 ? inside : nearest;
  }

  function cellAt(x, y) {
    const [left, bottom, right, top] = grid.box;
    const column = Math.floor(((planeX(x) - left) / (right - left)) * grid.columns);
    const row = Math.floor(((top - planeY(y)) / (top - bottom)) * grid.rows);
    return column >= 0 && column < grid.columns && row >= 0 && row < grid.rows ? row * grid.columns + column : -1;
  }

  function valueOf(field, item) {
    if (field.codes) return field.names[field.codes[item]];
    if (field.numbers) {
      const number = field.numbers[item];
      return Number.isNaN(number) ? undefined : number.toLocaleString("en", { maximumSignificantDigits: 4 });
    }
    return field.legend[field.bins[item]]?.[0];
  }

  function describe(zone, item) {
    selected = zone;
    const list = element("dl");
    const add = (fields, at) => {
      for (const field of fields) {
        const value = valueOf(field, at);
        if (value) list.append(element("dt", field.name), element("dd", value));
      }
    };
    if (zone >= 0) add(zones.fields, zone);
    if (item >= 0) add(layers.filter((each) => each.listed), item);
    byId("map-values").replaceChildren(element("h3", zone >= 0 ? zones.ids[zone] : "This cell"), list);
    byId("map-values").hidden = zone < 0 && !list.children.length;
    present();
  }

  // Layers and the legend

  function choose(chosen, bin = null) {
    [layer, only] = [chosen, bin];
    colours = [noValue, ...(layer ? layer.legend.map(([, colour]) => colour) : [])];
    pixels = colours.map((hex) => {
      const rgb = parseInt(hex.slice(1), 16);
      return (0xff000000 | ((rgb & 255) << 16) | (rgb & 0xff00) | (rgb >> 16)) >>> 0;
    });
    if (!layer) return;
    const counts = new Int32Array(colours.length);
    for (const each of layer.bins) counts[each + 1]++;
    const entries = layer.legend.map(([name], place) => [name, place]);
    if (counts[0] && !grid) entries.push(["no value", -1]);
    byId("map-legend").replaceChildren(...entries.map(([name, place]) => {
      const button = element("button"), swatch = element("i", undefined, "swatch");
      swatch.style.background = colours[place + 1];
      button.append(swatch, element("span", name), element("small", grid ? "" : counts[place + 1].toLocaleString("en")));
      button.setAttribute("aria-pressed", place === only);
      button.title = "Show only these";
      button.disabled = place < 0;
      button.onclick = () => (choose(layer, place === only ? null : place), draw());
      return button;
    }));
    byId("map-about").textContent = layer.about;
    layers.forEach((each) => each.button.setAttribute("aria-pressed", each === layer));
    if (grid) paintCells();
  }

  for (const each of layers) {
    each.button = element("button", each.name);
    each.button.onclick = () => (choose(each), draw());
    byId("map-layers").append(each.button);
  }

  // Controls

  const pointers = new Map();
  let travelled = 0;
  const at = (event) => [event.offsetX * ratio, event.offsetY * ratio];
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, at(event));
    travelled = pointers.size > 1 ? Infinity : 0;
  };
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const [x0, y0] = pointers.get(event.pointerId), [x, y] = at(event);
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    pointers.set(event.pointerId, [x, y]);
    travelled += Math.hypot(x - x0, y - y0);
    if (other) zoom(Math.hypot(x - other[0], y - other[1]) / (Math.hypot(x0 - other[0], y0 - other[1]) || 1), ...other);
    else pan(x - x0, y - y0);
  };
  canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointerup = (event) => {
    if (!pointers.delete(event.pointerId) || travelled > 4 * ratio) return;
    const zone = zones ? zoneAt(...at(event)) : -1;
    describe(zone, grid ? cellAt(...at(event)) : zone);
  };
  canvas.ondblclick = (event) => zoom(2, ...at(event));
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.002)), ...at(event));
  }, { passive: false });
  canvas.onkeydown = (event) => {
    const step = 80 * ratio;
    const action = {
      ArrowLeft: () => pan(step, 0), ArrowRight: () => pan(-step, 0),
      ArrowUp: () => pan(0, step), ArrowDown: () => pan(0, -step),
      "+": () => zoom(2), "=": () => zoom(2), "-": () => zoom(0.5), Escape: () => describe(-1, -1),
    }[event.key];
    if (action && !event.ctrlKey && !event.metaKey) event.preventDefault(), action();
  };
  byId("map-in").onclick = () => zoom(2);
  byId("map-out").onclick = () => zoom(0.5);
  byId("map-all").onclick = () => (frame(extent, 0.94), moved());
  const search = byId("map-search");
  search.hidden = !zones;
  search.oninput = () => search.setCustomValidity("");
  search.onchange = () => {
    const zone = zones.ids.indexOf(search.value.trim());
    if (zone >= 0) {
      frame(zones.boxes.subarray(4 * zone, 4 * zone + 4), 0.2);
      zoom(1);
      describe(zone, grid ? cellAt(canvas.width / 2, canvas.height / 2) : zone);
    } else if (search.value) {
      search.setCustomValidity("No zone on this map has that id.");
      search.reportValidity();
    }
  };

  choose(layers[0]);
  new ResizeObserver(resize).observe(canvas);
})();
