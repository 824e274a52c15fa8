//! Prints small dumps, each as the name of its parser and its bytes in hex.

#[path = "../../../capture/tests/samples/mod.rs"]
mod samples;

// The coverage hooks that this build calls are libFuzzer's.
use libfuzzer_sys as _;

fn main() {
    for (name, bytes) in samples::all(&[samples::pages(0x1000, 1), samples::pages(0x3000, 1)]) {
        println!("{name} {}", String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))));
    }
}
