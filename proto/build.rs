//! Generates the messages and services from the `.proto` files, with no need for `protoc`.

const IMPORTED: [&str; 4] =
    ["extension.proto", "request.proto", "response.proto", "websocket.proto"];
const SERVICES: [&str; 3] = ["middleware.proto", "http_hooks.proto", "interceptor.proto"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for file in IMPORTED.iter().chain(&SERVICES) {
        println!("cargo::rerun-if-changed={file}");
    }
    let files = protox::compile(SERVICES, ["."])?;
    tonic_prost_build::configure()
        // As `Bytes`, a body is not copied out of its message.
        .bytes(".openshell.middleware.v1.HttpRequestEvaluation.body")
        .bytes(".openshell.middleware.v1.HttpWholeBody.data")
        .bytes(".openshell.middleware.v1.HttpInputChunk.data")
        .bytes(".openshell.middleware.v1.HttpOutputChunk.data")
        // A preflight is far larger than the events that follow it, and would set the size of each.
        .boxed(".openshell.middleware.v1.HttpResponseEvent.event.preflight")
        .boxed(".openshell.middleware.v1.WebSocketSessionEvent.event.preflight")
        .boxed(".openshell.middleware.v1.HttpRequestHookEvent.event.preflight")
        .boxed(".openshell.middleware.v1.HttpResponseHookEvent.event.preflight")
        .compile_fds(files)?;
    Ok(())
}
