// Prints every number of every face in "frames", and then what detect and align give, and what is refused.
import { readFileSync } from "node:fs";
import { FaceTracker } from "edge-align";

const [width, height] = [640, 480], all = readFileSync("frames"), size = 4 * width * height;
const frame = (at) => ({ data: new Uint8ClampedArray(all.buffer, all.byteOffset + at * size, size), width, height });
const tracker = await FaceTracker.create({
  mostFaces: 3, interval: 5, idleInterval: 9, smallestFace: 70, strictness: 0.5, smoothing: 2,
  region: [1, 2, 630, 470], camera: [500, 510, 320, 240], rotation: undefined,
});
for (let at = 0; at < all.length / size; at++) {
  tracker.detect({ data: new Uint8Array(at * size + 1), width: 1 + 20 * at, height: 1, stride: 9999, format: "grey" });
  for (const face of tracker.update(frame(at), at * 33.333)) {
    const named = [face.pose, face.closure, face.openness, face.gaze].flatMap(Object.values);
    console.log([at, face.id, face.confidence, ...face.box, ...named, ...face.irises, ...face.visibility, ...face.points].join(" "));
  }
}

const plain = await FaceTracker.create(), found = plain.detect(frame(0));
const turned = await FaceTracker.create({ rotation: 180, model: "node_modules/edge-align/model.eam" });
const mistakes = [
  () => FaceTracker.create({ mostfaces: 1 }),
  () => FaceTracker.create({ interval: 1.5 }),
  () => FaceTracker.create({ rotation: 45 }),
  () => FaceTracker.create({ model: new Uint8Array(100) }),
  () => plain.update({ ...frame(0), height: 481 }),
  () => plain.update({ ...frame(0), format: "gray" }),
  () => plain.align(frame(0), [0, 0, NaN, 9]),
];
const refusals = await Promise.all(mistakes.map((call) => Promise.resolve().then(call).catch((error) => error.message)));
console.log(JSON.stringify([found, [plain, turned].map((each) => [...each.align(frame(0), found[0].box)]), refusals]));
