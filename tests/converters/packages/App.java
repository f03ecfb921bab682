import androidx.camera.core.ImageInfo;
import androidx.camera.core.ImageProxy;
import com.example.faces.FaceAnalyzer;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import org.edgealign.FaceTracker;

/** Prints every number of every face in "frames", which lie on their side, and runs the example on them too. */
public class App {
    static final int WIDTH = 480, HEIGHT = 640, STRIDE = 512;

    record Frame(ByteBuffer getBuffer, long getTimestamp) implements ImageProxy, ImageProxy.PlaneProxy, ImageInfo {
        public PlaneProxy[] getPlanes() { return new PlaneProxy[] {this}; }
        public ImageInfo getImageInfo() { return this; }
        public int getWidth() { return WIDTH; }
        public int getHeight() { return HEIGHT; }
        public int getRowStride() { return STRIDE; }
        public int getRotationDegrees() { return 90; }
        public void close() {}
    }

    static void print(float... values) {
        for (float value : values) System.out.print((double) value + " ");
    }

    static void refuse(Runnable call) {
        try {
            call.run();
        } catch (IllegalArgumentException error) {
            System.err.println("refused: " + error.getMessage());
        }
    }

    public static void main(String[] arguments) throws Exception {
        byte[] content = Files.readAllBytes(Path.of("frames"));
        ByteBuffer all = ByteBuffer.allocateDirect(content.length).put(content);
        FaceTracker tracker = new FaceTracker(new FaceTracker.Settings().mostFaces(3).interval(5).idleInterval(9)
                .smallestFace(70).strictness(0.5f).smoothing(2).region(1, 2, 470, 600).camera(500, 510, 240, 320));
        refuse(() -> tracker.update(ByteBuffer.wrap(content), WIDTH, HEIGHT, STRIDE, 0, 0));
        refuse(() -> tracker.update(ByteBuffer.allocateDirect(1000), WIDTH, HEIGHT, STRIDE, 0, 0));
        refuse(() -> tracker.update(all.position(0), WIDTH, HEIGHT, STRIDE, 45, 0));
        refuse(() -> new FaceTracker(new FaceTracker.Settings().mostFaces(-1)));
        FaceAnalyzer example = new FaceAnalyzer();
        for (int at = 0; at < content.length / (STRIDE * HEIGHT); at++) {
            System.gc();
            example.analyze(new Frame(all.position(at * STRIDE * HEIGHT), at * 33_333_000L));
            for (FaceTracker.Face face : tracker.update(all, WIDTH, HEIGHT, STRIDE, 90, at * 33_333_000L)) {
                print(at, face.id, face.confidence);
                print(face.box);
                print(face.yaw, face.pitch, face.roll, face.closure[0], face.closure[1]);
                print(face.rightEye, face.leftEye, face.mouth, face.gazeYaw, face.gazePitch);
                print(face.irises);
                print(face.visibility);
                print(face.points);
                System.out.println();
            }
        }
    }
}
