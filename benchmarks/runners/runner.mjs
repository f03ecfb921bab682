// node runner.mjs MODEL FACES ROUNDS: as runner.c and subject.c, through the package's own binding. See protocol.py.
import { existsSync, openSync, readFileSync, readSync } from "node:fs";
import { FaceTracker } from "./edge_align.js";

const HEADER_BYTES = 32, FRAME_MILLISECONDS = 33.333;
const [model, path, rounds] = process.argv.slice(2);
const tracking = existsSync("detector.eam"), now = process.hrtime.bigint;

function* faces() {
  const file = openSync(path), header = new Int32Array(HEADER_BYTES / 4);
  while (readSync(file, header) === HEADER_BYTES) {
    const [width, height, pixelBytes] = header, data = new Uint8Array(width * height * pixelBytes);
    readSync(file, data);
    yield [{ data, width, height, format: pixelBytes === 1 ? "grey" : "bgr" }, new Float32Array(header.buffer, 16)];
  }
}

let start = now(), frame = 0;
const detector = readFileSync(tracking ? "detector.eam" : "idle-detector.eam");
const tracker = await FaceTracker.create({ model: readFileSync(model), detector });
const lines = [`load ${now() - start}`];
const nothing = tracker.align({ data: new Uint8Array(4), width: 1, height: 1 }, [0, 0, 1, 1]).fill(0);
for (let round = 0; round < rounds; round++) {
  for (const [image, box] of faces()) {
    start = now();
    const answer = tracking ? tracker.update(image, ++frame * FRAME_MILLISECONDS) : tracker.align(image, box);
    lines.push(`call ${now() - start}`);
    const points = tracking ? (answer[0]?.points ?? nothing) : answer;
    if (!round) lines.push(`points ${Buffer.from(points.buffer).toString("hex")}`);
  }
}
console.log([...lines, `peak_kb ${process.resourceUsage().maxRSS}`, "done"].join("\n"));
