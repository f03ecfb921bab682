package org.edgealign;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** Follows faces through a camera's frames. Make one for each camera. It needs no closing. */
public final class FaceTracker {
    // Sizes and offsets, in bytes, follow edge_align.h.
    private static final int MODEL_BYTES = 80, SETTINGS_BYTES = 64, FACE_BYTES = 368, ROTATION = 8;

    static {
        System.loadLibrary("edge_align");
    }

    private static final Model MODEL = new Model("model.eam"), DETECTOR = new Model("detector.eam");

    /** edge_align.h gives each setting's meaning, range and default. */
    public static final class Settings {
        private final ByteBuffer record = allocate(SETTINGS_BYTES);

        public Settings() { defaultSettings(record); }
        public Settings mostFaces(int count) { record.putInt(0, count); return this; }
        public Settings interval(int frames) { record.putInt(4, frames); return this; }
        public Settings idleInterval(int frames) { record.putInt(56, frames); return this; }
        public Settings smallestFace(float pixels) { return put(12, pixels); }
        public Settings strictness(float logits) { return put(16, logits); }
        public Settings smoothing(float amount) { return put(20, amount); }
        public Settings region(float left, float top, float width, float height) { return put(24, left, top, width, height); }
        public Settings camera(float fx, float fy, float cx, float cy) { return put(40, fx, fy, cx, cy); }

        private Settings put(int offset, float... values) {
            for (int i = 0; i < values.length; i++) record.putFloat(offset + 4 * i, values[i]);
            return this;
        }
    }

    /** An ea_face, with its points as x0, y0, x1, y1 and so on. Pairs are the person's right and left. */
    public static final class Face {
        public final int id;
        public final float confidence, yaw, pitch, roll, rightEye, leftEye, mouth, gazeYaw, gazePitch;
        public final float[] points, box, visibility, irises, closure;

        private Face(int id, float[] words, float[] points) {
            this.id = id;
            this.points = points;
            box = Arrays.copyOfRange(words, 1, 5);
            confidence = words[5];
            yaw = words[6];
            pitch = words[7];
            roll = words[8];
            rightEye = words[9];
            leftEye = words[10];
            mouth = words[11];
            visibility = Arrays.copyOfRange(words, 16, 16 + Math.min(points.length / 2, 68));
            irises = Arrays.copyOfRange(words, 84, 88);
            closure = Arrays.copyOfRange(words, 88, 90);
            gazeYaw = words[90];
            gazePitch = words[91];
        }
    }

    private final ByteBuffer settings = allocate(SETTINGS_BYTES), count = allocate(4), state, faces, points;
    private final int landmarks = landmarkCount(MODEL.handle), mostFaces;

    public FaceTracker() {
        this(new Settings());
    }

    public FaceTracker(Settings given) {
        settings.duplicate().put(given.record.duplicate());
        state = allocate(Math.max(4, trackerSize(MODEL.handle, DETECTOR.handle, settings)));
        reset();
        mostFaces = settings.getInt(0);
        faces = allocate(FACE_BYTES * mostFaces);
        points = allocate(8 * landmarks * mostFaces);
    }

    /** Forgets every face. */
    public synchronized void reset() {
        check(start(state, state.capacity(), MODEL.handle, DETECTOR.handle, settings));
    }

    /**
     * Returns the faces in the next frame, by id. Coordinates are the buffer's own, whatever the rotation.
     *
     * @param luma a direct buffer, which is read in place from its position on
     * @param rotationDegrees the clockwise rotation that sets the frame upright; a change forgets the faces so far
     */
    public synchronized Face[] update(
            ByteBuffer luma, int width, int height, int rowStride, int rotationDegrees, long nanoseconds) {
        if (!luma.isDirect() || rowStride < width || (long) rowStride * (height - 1) + width > luma.remaining())
            throw new IllegalArgumentException("the luma must be a direct buffer of " + width + " x " + height + " pixels");
        int rotation = settings.getInt(ROTATION);
        if (rotationDegrees != rotation) {
            int status = start(state, state.capacity(), MODEL.handle, DETECTOR.handle, settings.putInt(ROTATION, rotationDegrees));
            if (status != 0) settings.putInt(ROTATION, rotation);
            check(status);
        }
        check(track(state, luma.slice(), width, height, rowStride, nanoseconds / 1000, faces, points, mostFaces, count));
        Face[] found = new Face[count.getInt(0)];
        for (int i = 0; i < found.length; i++)
            found[i] = new Face(faces.getInt(FACE_BYTES * i), floats(faces, i, FACE_BYTES / 4), floats(points, i, 2 * landmarks));
        return found;
    }

    private static final class Model {
        final ByteBuffer handle = allocate(MODEL_BYTES), bytes; // The handle points into the bytes.

        Model(String name) {
            ByteArrayOutputStream content = new ByteArrayOutputStream();
            try (InputStream stream = FaceTracker.class.getResourceAsStream("/edgealign/" + name)) {
                byte[] chunk = new byte[65536];
                for (int size; (size = stream.read(chunk)) >= 0; ) content.write(chunk, 0, size);
            } catch (IOException error) {
                throw new IllegalStateException(name + " cannot be read", error);
            }
            bytes = allocate(content.size()).put(content.toByteArray());
            check(open(handle, bytes, content.size()));
        }
    }

    private static ByteBuffer allocate(int size) {
        return ByteBuffer.allocateDirect(size).order(ByteOrder.nativeOrder());
    }

    private static float[] floats(ByteBuffer records, int index, int length) {
        float[] values = new float[length];
        for (int i = 0; i < length; i++) values[i] = records.getFloat(4 * (index * length + i));
        return values;
    }

    private static void check(int status) {
        if (status != 0) throw new IllegalArgumentException("edge-align: " + message(status));
    }

    private static native String message(int status);
    private static native int open(ByteBuffer model, ByteBuffer bytes, int size);
    private static native int landmarkCount(ByteBuffer model);
    private static native int defaultSettings(ByteBuffer settings);
    private static native int trackerSize(ByteBuffer model, ByteBuffer detector, ByteBuffer settings);
    private static native int start(ByteBuffer tracker, int size, ByteBuffer model, ByteBuffer detector, ByteBuffer settings);
    private static native int track(ByteBuffer tracker, ByteBuffer luma, int width, int height, int stride,
            long microseconds, ByteBuffer faces, ByteBuffer points, int capacity, ByteBuffer count);
}
