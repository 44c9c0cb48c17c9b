fn main() {
    // `sqlx::migrate!` embeds these files, which Cargo cannot know.
    println!("cargo::rerun-if-changed=migrations");
}
