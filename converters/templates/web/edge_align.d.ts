/** Coordinates are in pixels, x right and y down, with (0, 0) at the centre of the top-left pixel. */

/** Left, top, width, height. */
export type Box = [number, number, number, number];

/** An `ImageData` is one. For nv12, nv21 and i420, only the luma plane is needed. */
export interface Image {
  data: ArrayBufferView;
  width: number;
  height: number;
  /** Default: rgba. */
  format?: "grey" | "grey16" | "nv12" | "nv21" | "i420" | "yuyv" | "uyvy" | "rgb" | "bgr" | "rgba" | "bgra";
  /** Bytes from one row to the next, if rows are padded. */
  stride?: number;
}

export interface Options {
  /** That are tracked at once: 1 to 64. Default: 4. */
  mostFaces?: number;
  /** Frames that one search is spread over, where the picture changes. Default: 12. */
  interval?: number;
  /** The same, where it does not. */
  idleInterval?: number;
  /** The clockwise rotation that would set the frames upright. */
  rotation?: 0 | 90 | 180 | 270;
  /** In pixels. Default: an eighth of the shorter side. */
  smallestFace?: number;
  /** -10 to 10. Above 0, fewer false faces; below, fewer missed. */
  strictness?: number;
  /** 0 (none) to 100. Default: 1. */
  smoothing?: number;
  /** Where new faces are sought. */
  region?: Box;
  /** fx, fy, cx, cy. Without them, pose is from the line of sight. */
  camera?: [number, number, number, number];
  /** These three default to the files beside the module. Give a URL, the bytes, or in Node a path. */
  wasm?: URL | string | ArrayBuffer | ArrayBufferView;
  model?: URL | string | ArrayBuffer | ArrayBufferView;
  detector?: URL | string | ArrayBuffer | ArrayBufferView;
}

/** Left and right are the person's own. What a model cannot tell is NaN. */
export interface Face {
  /** From 1, and the same while the face is tracked. */
  id: number;
  box: Box;
  /** x0, y0, x1, y1 and so on. */
  points: Float32Array;
  /** The chance that the points' mean error is under 10% of the eye distance. */
  confidence: number;
  /** In degrees, in the upright picture: turned towards its right, looking up, and leaning clockwise. */
  pose: { yaw: number; pitch: number; roll: number };
  /** Each one's height over its width. */
  openness: { rightEye: number; leftEye: number; mouth: number };
  /** The chance that each point is in view. */
  visibility: Float32Array;
  /** The right iris's x and y, and then the left's. NaN for an eye that is shut or occluded. */
  irises: Float32Array;
  /** 0 open to 1 shut. NaN for an eye that is not in view. */
  closure: { rightEye: number; leftEye: number };
  /** In degrees, on the axes of `pose`. */
  gaze: { yaw: number; pitch: number };
}

/** One for each camera. It needs no closing. */
export class FaceTracker {
  private constructor();
  static create(options?: Options): Promise<FaceTracker>;
  /** The faces in the next frame, by id. `milliseconds` is when it was taken, by any clock; the default is now. */
  update(image: Image, milliseconds?: number): Face[];
  /** Forgets every face. */
  reset(): void;
  /** Searches a whole picture at once. It leaves tracking as it is. */
  detect(image: Image): { box: Box; score: number }[];
  /** The face in a box from `detect`, with an id of 0. */
  measure(image: Image, box: Box): Face;
  /** Its landmarks alone, which is quicker. */
  align(image: Image, box: Box): Float32Array;
}
