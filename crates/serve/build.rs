//! Generates the wire types from `proto/`.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = ["control", "gateway", "filesync", "secrets", "ssh", "upload", "content"];
    tonic_prost_build::configure()
        .build_transport(false)
        .btree_map(".")
        .bytes(".shared.Chunk")
        .bytes(".shared.Packet")
        .include_file("wire.rs")
        .compile_fds(protox::compile(files.map(|name| format!("{name}.proto")), ["proto"])?)?;
    Ok(())
}
