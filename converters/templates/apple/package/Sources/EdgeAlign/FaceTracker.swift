@_exported import CEdgeAlign

public struct EdgeAlignError: Error, CustomStringConvertible {
    public let status: ea_status
    public var description: String { String(cString: ea_status_message(status)) }
}

/// A face's points, and every field of its `ea_face`, such as `face.id`, `face.yaw` and `face.closure.0`.
@dynamicMemberLookup
public struct Face {
    public let points: [SIMD2<Float>]
    let record: ea_face

    public subscript<Value>(dynamicMember field: KeyPath<ea_face, Value>) -> Value { record[keyPath: field] }
}

/// Follows faces through a camera's frames. Make one for each camera, and give it one frame at a time.
public final class FaceTracker {
    private var model = ea_model(), detector = ea_model(), settings = ea_settings()
    private var state: [UInt32] = [], faces: [ea_face] = [], points: [Float] = []

    /// `configure` changes the default settings, as in `FaceTracker { $0.rotation = 90 }`.
    public init(_ configure: (inout ea_settings) -> Void = { _ in }) throws {
        try check(ea_open(&model, ea_embedded_model(), ea_model_size))
        try check(ea_open(&detector, ea_embedded_detector(), ea_detector_size))
        try check(ea_default_settings(&settings))
        configure(&settings)
        state = Array(repeating: 0, count: Int(ea_tracker_size(&model, &detector, &settings)) / 4 + 1)
        try reset()
        faces = Array(repeating: ea_face(), count: Int(settings.most_faces))
        points = Array(repeating: 0, count: 2 * Int(ea_landmark_count(&model)) * faces.count)
    }

    /// Forgets every face.
    public func reset() throws {
        let size = UInt32(4 * state.count)
        try check(ea_tracker_start(&state, size, &model, &detector, &settings))
    }

    /// The faces in the next frame, by id. `format` is one such as `EA_NV12` or `EA_BGRA`.
    public func update(
        _ pixels: UnsafeRawPointer?, width: Int, height: Int, stride: Int, format: Int, seconds: Double
    ) throws -> [Face] {
        var count: UInt32 = 0
        let landmarks = Int(ea_landmark_count(&model))
        try check(ea_track(
            &state, pixels, Int32(clamping: width), Int32(clamping: height), Int32(clamping: stride),
            Int32(clamping: format), Int64(exactly: (seconds * 1e6).rounded()) ?? 0, &faces, &points,
            settings.most_faces, &count))
        return (0..<Int(count)).map { index -> Face in
            let own = index * landmarks..<(index + 1) * landmarks
            return Face(points: own.map { SIMD2(points[2 * $0], points[2 * $0 + 1]) }, record: faces[index])
        }
    }
}

private func check(_ status: ea_status) throws {
    if status != 0 { throw EdgeAlignError(status: status) }
}
