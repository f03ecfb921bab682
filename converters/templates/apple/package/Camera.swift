// Add this to an app whose Info.plist has NSCameraUsageDescription, and keep a Camera for as long as it should run.
// A sandboxed Mac app also needs the entitlement com.apple.security.device.camera.
import AVFoundation
import EdgeAlign

final class Camera: NSObject, AVCaptureVideoDataOutputSampleBufferDelegate {
    private let session = AVCaptureSession(), queue = DispatchQueue(label: "faces")
    private let tracker: FaceTracker

    /// An upright iPhone's frames need a rotation of 90, and a Mac's none.
    init(device: AVCaptureDevice, rotation: UInt32) throws {
        tracker = try FaceTracker { $0.rotation = rotation }
        super.init()
        let output = AVCaptureVideoDataOutput()
        output.videoSettings = [kCVPixelBufferPixelFormatTypeKey as String: kCVPixelFormatType_420YpCbCr8BiPlanarFullRange]
        output.setSampleBufferDelegate(self, queue: queue)
        session.sessionPreset = .vga640x480
        session.addInput(try AVCaptureDeviceInput(device: device))
        session.addOutput(output)
        queue.async { self.session.startRunning() }
    }

    func captureOutput(_ output: AVCaptureOutput, didOutput sample: CMSampleBuffer, from connection: AVCaptureConnection) {
        guard let frame = CMSampleBufferGetImageBuffer(sample) else { return }
        CVPixelBufferLockBaseAddress(frame, .readOnly)
        defer { CVPixelBufferUnlockBaseAddress(frame, .readOnly) }
        do {
            let faces = try tracker.update(
                CVPixelBufferGetBaseAddressOfPlane(frame, 0), width: CVPixelBufferGetWidth(frame),
                height: CVPixelBufferGetHeight(frame), stride: CVPixelBufferGetBytesPerRowOfPlane(frame, 0),
                format: EA_NV12, seconds: CMSampleBufferGetPresentationTimeStamp(sample).seconds)
            for face in faces { print("face \(face.id): yaw \(face.yaw), right eye shut \(face.closure.0)") }
        } catch {
            print(error)
        }
    }
}
