//! Generates the messages and services from the `.proto` files, with no need for `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for name in ["extension", "middleware", "request", "response", "websocket"] {
        println!("cargo::rerun-if-changed={name}.proto");
    }
    let files = protox::compile(["middleware.proto"], ["."])?;
    tonic_prost_build::configure()
        // As `Bytes`, a body is not copied out of its message.
        .bytes(".openshell.middleware.v1.HttpRequestEvaluation.body")
        // A preflight is far larger than the events that follow it, and would set the size of each.
        .boxed(".openshell.middleware.v1.HttpResponseEvent.event.preflight")
        .boxed(".openshell.middleware.v1.WebSocketSessionEvent.event.preflight")
        .compile_fds(files)?;
    Ok(())
}
