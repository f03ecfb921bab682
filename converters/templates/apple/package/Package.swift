// swift-tools-version:5.5
import PackageDescription

let package = Package(
    name: "EdgeAlign",
    platforms: [@PLATFORM@],
    products: [.library(name: "EdgeAlign", targets: ["EdgeAlign"])],
    targets: [
        .binaryTarget(name: "CEdgeAlign", path: "CEdgeAlign.xcframework"),
        .target(name: "EdgeAlign", dependencies: ["CEdgeAlign"]),
    ]
)
