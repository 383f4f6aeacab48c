//! Sets how the library is linked.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return;
    }
    // Whichever of its names a program links, the loader then looks for this one, and loads it once.
    println!("cargo::rustc-link-arg=-Wl,-soname,libhcomm.so");
    // Its threads and signal handlers outlive a `dlclose`.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    // Run as a program, it is the helper that plugins run in.
    println!("cargo::rustc-link-arg=-Wl,-e,hcclangHelperStart");
}
