// The binding of edge_align.wasm: it copies arguments in and results out. edge_align.d.ts documents it.

// These follow edge_align.h. Offsets and sizes are in 4-byte words.
const FORMATS = {
  grey: [0, 1], nv12: [1, 1], nv21: [2, 1], i420: [3, 1], yuyv: [4, 2], uyvy: [5, 2],
  rgb: [6, 3], bgr: [7, 3], rgba: [8, 4], bgra: [9, 4], grey16: [10, 2],
}; // The code, and a pixel's bytes.
const WHOLE_SETTINGS = { mostFaces: 0, interval: 1, rotation: 2, idleInterval: 14 };
const REAL_SETTINGS = { smallestFace: [3, 1], strictness: [4, 1], smoothing: [5, 1], region: [6, 4], camera: [10, 4] };
const MODEL_WORDS = 20, SETTINGS_WORDS = 16, FACE_WORDS = 92, DETECTION_WORDS = 5, MAX_FACES = 64, PAGE_BYTES = 65536;
const NODE_FILES = "node:fs/promises"; // By a variable, so that bundlers do not look for it.

async function read(source) {
  if (source instanceof ArrayBuffer || ArrayBuffer.isView(source)) return bytesOf(source);
  if (source.protocol === "file:" || (typeof location === "undefined" && !/^(https?|data|blob):/.test(source))) {
    const files = await import(/* webpackIgnore: true */ /* @vite-ignore */ NODE_FILES);
    return files.readFile(/^file:/.test(source) ? new URL(source) : source);
  }
  const response = await fetch(source);
  if (!response.ok) throw new Error(`${source} cannot be fetched (HTTP ${response.status}).`);
  return new Uint8Array(await response.arrayBuffer());
}

const bytesOf = (data) => new Uint8Array(data.buffer ?? data, data.byteOffset, data.byteLength);

export class FaceTracker {
  #library; #free; #model; #detector; #settings; #tracker; #trackerBytes; #workspace; #workspaceBytes;
  #landmarks; #mostFaces; #faces; #found; #points; #scratch;

  static async create({
    wasm = new URL("./edge_align.wasm", import.meta.url),
    model = new URL("./model.eam", import.meta.url),
    detector = new URL("./detector.eam", import.meta.url),
    ...settings
  } = {}) {
    const [code, ...models] = await Promise.all([wasm, model, detector].map(read));
    return new FaceTracker((await WebAssembly.instantiate(code)).instance.exports, models, settings);
  }

  constructor(library, models, settings) {
    this.#library = library;
    this.#free = library.__heap_base.value;
    [this.#model, this.#detector] = models.map((bytes) => this.#open(bytes));
    this.#configure(settings);
    this.#landmarks = library.ea_landmark_count(this.#model);
    this.#trackerBytes = library.ea_tracker_size(this.#model, this.#detector, this.#settings);
    this.#tracker = this.#allocate(this.#trackerBytes);
    this.reset();
    this.#workspaceBytes = Math.max(...[this.#model, this.#detector].map(library.ea_workspace_size));
    this.#workspace = this.#allocate(this.#workspaceBytes);
    this.#faces = this.#allocate(4 * FACE_WORDS * this.#mostFaces);
    this.#found = this.#allocate(4 * DETECTION_WORDS * MAX_FACES);
    this.#points = this.#allocate(8 * this.#landmarks * this.#mostFaces);
    this.#scratch = this.#allocate(16);
  }

  reset() {
    const parts = [this.#model, this.#detector, this.#settings];
    this.#check(this.#library.ea_tracker_start(this.#tracker, this.#trackerBytes, ...parts));
  }

  update(image, milliseconds = performance.now()) {
    const outputs = [this.#faces, this.#points, this.#mostFaces, this.#scratch];
    const microseconds = BigInt(Math.round(1000 * milliseconds));
    this.#check(this.#library.ea_track(this.#tracker, ...this.#copyIn(image), microseconds, ...outputs));
    return Array.from({ length: this.#words(this.#scratch, 1)[0] }, (_, index) => this.#face(index));
  }

  detect(image) {
    const buffers = [this.#workspace, this.#workspaceBytes, this.#found, MAX_FACES, this.#scratch];
    this.#check(this.#library.ea_detect(this.#detector, ...this.#copyIn(image), this.#settings, ...buffers));
    return Array.from({ length: this.#words(this.#scratch, 1)[0] }, (_, index) => {
      const found = this.#floats(this.#found + 4 * DETECTION_WORDS * index, DETECTION_WORDS);
      return { box: [...found.subarray(0, 4)], score: found[4] };
    });
  }

  measure(image, box) {
    const buffers = [this.#workspace, this.#workspaceBytes, this.#points, this.#landmarks, this.#faces];
    this.#check(this.#library.ea_measure(this.#model, ...this.#copyIn(image), this.#box(box), this.#settings, ...buffers));
    return this.#face(0);
  }

  align(image, box) {
    const rotated = this.#words(this.#settings, SETTINGS_WORDS)[WHOLE_SETTINGS.rotation];
    if (rotated) return this.measure(image, box).points; // ea_align takes no settings.
    const buffers = [this.#workspace, this.#workspaceBytes, this.#points, this.#landmarks];
    this.#check(this.#library.ea_align(this.#model, ...this.#copyIn(image), this.#box(box), ...buffers));
    return this.#floats(this.#points, 2 * this.#landmarks).slice();
  }

  #box([left, top, width, height]) {
    this.#floats(this.#scratch, 4).set([left, top, width, height]);
    return this.#scratch;
  }

  #face(index) {
    const address = this.#faces + 4 * FACE_WORDS * index, face = this.#floats(address, FACE_WORDS);
    return {
      id: this.#words(address, 1)[0],
      box: [...face.subarray(1, 5)],
      points: this.#floats(this.#points + 8 * this.#landmarks * index, 2 * this.#landmarks).slice(),
      confidence: face[5],
      pose: { yaw: face[6], pitch: face[7], roll: face[8] },
      openness: { rightEye: face[9], leftEye: face[10], mouth: face[11] },
      visibility: face.slice(16, 16 + Math.min(this.#landmarks, 68)),
      irises: face.slice(84, 88),
      closure: { rightEye: face[88], leftEye: face[89] },
      gaze: { yaw: face[90], pitch: face[91] },
    };
  }

  #open(bytes) {
    const model = this.#allocate(4 * MODEL_WORDS), address = this.#allocate(bytes.length);
    new Uint8Array(this.#library.memory.buffer).set(bytes, address);
    this.#check(this.#library.ea_open(model, address, bytes.length));
    return model;
  }

  #configure(settings) {
    const address = (this.#settings = this.#allocate(4 * SETTINGS_WORDS));
    this.#library.ea_default_settings(address);
    for (const [name, value] of Object.entries(settings)) {
      if (value === undefined) continue;
      const numbers = [value].flat(), [offset, count] = REAL_SETTINGS[name] ?? [];
      if (name in WHOLE_SETTINGS && value === value >>> 0) this.#words(address, SETTINGS_WORDS)[WHOLE_SETTINGS[name]] = value;
      else if (numbers.length === count) this.#floats(address + 4 * offset, count).set(numbers);
      else throw new TypeError(`${name}: ${JSON.stringify(value)} is not a setting. See edge_align.d.ts.`);
    }
    this.#mostFaces = this.#words(address, 1)[0];
  }

  // The frame goes after everything else, so that a larger one needs only more memory.
  #copyIn({ data, width, height, format = "rgba", stride }) {
    if (!ArrayBuffer.isView(data)) throw new TypeError("an image has data, width and height, as an ImageData does.");
    if (!Array.isArray(FORMATS[format])) throw new TypeError(`${format} is not one of ${Object.keys(FORMATS).join(", ")}.`);
    const [code, pixelBytes] = FORMATS[format];
    stride ??= width * pixelBytes;
    const size = stride * (height - 1) + width * pixelBytes;
    if (!(stride > 0 && size > 0 && size <= data.byteLength))
      throw new RangeError(`${data.byteLength} bytes do not hold a ${width} x ${height} ${format} image.`);
    this.#reserve(this.#free + size);
    new Uint8Array(this.#library.memory.buffer).set(bytesOf(data).subarray(0, size), this.#free);
    return [this.#free, width, height, stride, code];
  }

  #allocate(size) {
    const address = this.#free;
    this.#reserve((this.#free += 64 * Math.ceil(size / 64)));
    return address;
  }

  #reserve(end) {
    const { memory } = this.#library;
    if (end > memory.buffer.byteLength) memory.grow(Math.ceil((end - memory.buffer.byteLength) / PAGE_BYTES));
  }

  #words(address, count) { return new Uint32Array(this.#library.memory.buffer, address, count); }

  #floats(address, count) { return new Float32Array(this.#library.memory.buffer, address, count); }

  #check(status) {
    if (!status) return;
    const text = new Uint8Array(this.#library.memory.buffer, this.#library.ea_status_message(status));
    throw new Error(`edge-align: ${new TextDecoder().decode(text.subarray(0, text.indexOf(0)))}.`);
  }
}
