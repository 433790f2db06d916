//! Generates messages, services and their JSON forms from the protos, without `protoc`.

use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

const SERVICES: [&str; 6] =
    ["ledger", "parent_host", "scheduler", "scoring", "token", "worker_host"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=regatta");
    let descriptors =
        protox::compile(SERVICES.map(|name| format!("regatta/v1/{name}.proto")), ["."])?;
    let encoded = descriptors.encode_to_vec();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), &encoded)?;

    let has_grpc = env::var_os("CARGO_FEATURE_GRPC").is_some();
    tonic_prost_build::configure()
        .build_transport(false)
        .build_client(has_grpc)
        .build_server(has_grpc)
        .btree_map(".")
        .compile_well_known_types(true)
        .extern_path(".google.protobuf", "::pbjson_types")
        .compile_fds(descriptors)?;
    // Empty fields are written so that scripts can count on every key; unknown ones are skipped
    // so that a stored event stays readable whatever was added since.
    pbjson_build::Builder::new()
        .register_descriptors(&encoded)?
        .btree_map(["."])
        .emit_fields()
        .ignore_unknown_fields()
        .build(&[".regatta"])?;
    Ok(())
}
