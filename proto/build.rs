fn main() -> Result<(), Box<dyn std::error::Error>> {
    for name in ["extension", "middleware", "request", "response", "websocket"] {
        println!("cargo::rerun-if-changed={name}.proto");
    }
    let files = protox::compile(["middleware.proto"], ["."])?;
    // As `Bytes`, a body is not copied out of its message.
    let bodies = ".openshell.middleware.v1.HttpRequestEvaluation.body";
    let heads = ["HttpResponseEvent.event", "WebSocketSessionEvent.event"];
    let heads = heads.map(|it| format!(".openshell.middleware.v1.{it}.preflight"));
    Ok(heads
        .iter()
        .fold(tonic_prost_build::configure().bytes(bodies), |it, head| it.boxed(head))
        .compile_fds(files)?)
}
