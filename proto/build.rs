fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=extension.proto");
    println!("cargo::rerun-if-changed=middleware.proto");
    let files = protox::compile(["middleware.proto"], ["."])?;
    // As `Bytes`, a body is not copied out of its message.
    let bodies = ".openshell.middleware.v1.HttpRequestEvaluation.body";
    Ok(tonic_prost_build::configure().bytes(bodies).compile_fds(files)?)
}
