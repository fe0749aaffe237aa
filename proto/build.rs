//! Generates the gRPC code with protox, so that the build needs no protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=schema");
    let files = [
        "peer.proto",
        "containerd.proto",
        "cri.proto",
        "csi.proto",
        "plugin_registration.proto",
    ];
    let descriptors = protox::compile(files, ["schema"])?;
    tonic_prost_build::configure().compile_fds(descriptors)?;
    Ok(())
}
