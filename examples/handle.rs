//! The same cache without attributes, for keys and loaders that are chosen at run time.

use std::convert::Infallible;
use std::error::Error;
use std::time::Duration;

use cache_runtime::{Cache, Lookup};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let cache = Cache::builder().build()?;
    let greetings = cache.handle::<str, String>("greeting", "text");
    let greetings = greetings.ttl(Duration::from_secs(300));

    let load = || async { Ok::<_, Infallible>(Some("Bonjour".to_owned())) };
    println!("{:?}", greetings.get_or_load("fr", load).await?);
    assert!(matches!(greetings.get("fr").await, Lookup::Hit(_)));

    greetings.set("fr", "Salut".to_owned()).await?;
    println!("{:?}", greetings.get("fr").await);

    greetings.invalidate("fr").await?;
    assert!(matches!(greetings.get("fr").await, Lookup::Miss));
    Ok(())
}

#[test]
fn runs() -> Result<(), Box<dyn Error>> {
    main()
}
