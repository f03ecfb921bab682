package com.example.faces;

import android.util.Log;
import androidx.camera.core.ImageAnalysis;
import androidx.camera.core.ImageProxy;
import org.edgealign.FaceTracker;

/** Use it as: imageAnalysis.setAnalyzer(executor, new FaceAnalyzer()). It takes CameraX's default YUV frames. */
public final class FaceAnalyzer implements ImageAnalysis.Analyzer {
    private final FaceTracker tracker = new FaceTracker(new FaceTracker.Settings().mostFaces(2));

    @Override
    public void analyze(ImageProxy frame) {
        try {
            ImageProxy.PlaneProxy luma = frame.getPlanes()[0];
            FaceTracker.Face[] faces = tracker.update(luma.getBuffer(), frame.getWidth(), frame.getHeight(),
                    luma.getRowStride(), frame.getImageInfo().getRotationDegrees(), frame.getImageInfo().getTimestamp());
            for (FaceTracker.Face face : faces)
                Log.i("faces", "face " + face.id + " yaw " + face.yaw + " right eye shut " + face.closure[0]);
        } finally {
            frame.close();
        }
    }
}
